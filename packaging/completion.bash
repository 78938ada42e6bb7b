# Bash completion for fusel. The words come from `fusel --help`, so they are those of the installed build.
_fusel() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} choices help
    help=$("$1" --help 2>/dev/null)
    if ((COMP_CWORD == 1)); then
        choices="$(sed -n '/^commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' <<<"$help") --help --version"
    elif [[ $before == --engine ]]; then
        choices=$(sed -n 's/^engines://p' <<<"$help")
    elif [[ $before == --disable-pass ]]; then
        choices=$(sed -n 's/^passes://p' <<<"$help")
    elif [[ $before == --format ]]; then
        [[ ${COMP_WORDS[1]} == ops ]] && choices="text markdown" || choices="text json dot html trace"
    elif [[ $word == -* ]]; then
        # The line after an option names the commands that take it.
        choices=$(grep -B1 -E "^ +\(([a-z]+, )*${COMP_WORDS[1]}[,;)]" <<<"$help" | grep -oE '^  --[a-z-]+')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _fusel fusel

/* The commands and options: parsing them, and the help that lists them. */
#ifndef FUSEL_CLI_USAGE_H
#define FUSEL_CLI_USAGE_H

#include "cli/cli.h"

typedef bool CommandFunction(Context *cx, const CommandLine *line);

/* What to run for these words, which end with NULL. NULL with FUSEL_MISUSE set if they are wrong. */
CommandFunction *parse_command_line(Context *cx, char **words, CommandLine *line);

#endif

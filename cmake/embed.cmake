# Run with -P: writes OUTPUT, a C file that holds each of FILES (relative to ROOT) as a string.
set(arrays "")
set(rows "")
foreach(path ${FILES})
  file(READ ${ROOT}/${path} digits HEX)
  string(REGEX REPLACE "(................................)" "\\1\n" digits "${digits}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${digits}")
  string(MAKE_C_IDENTIFIER ${path} name)
  string(APPEND arrays "static const unsigned char ${name}[] = {\n${bytes}0};\n")
  string(APPEND rows "    {\"${path}\", (const char *)${name}},\n")
endforeach()
string(SHA256 digest "${arrays}")
file(WRITE ${OUTPUT} "#include \"codegen/paste.h\"\n${arrays}"
                     "const char pasted_files_digest[] = \"${digest}\";\n"
                     "const PastedFile pasted_files[] = {\n${rows}    {NULL, NULL}};\n")

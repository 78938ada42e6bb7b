/* Lets one graph, written as text, test the binary reader too. */
#ifndef FUSEL_TESTS_GRAPHDEF_ENCODER_H
#define FUSEL_TESTS_GRAPHDEF_ENCODER_H

#include "base/file.h"

/* The binary form of a GraphDef in text form. */
Bytes encode_graphdef(Context *cx, const char *text);

#endif

/* ONNX's host operators: the functions that table.c names. */
#ifndef FUSEL_OPS_ONNX_ON_HOST_H
#define FUSEL_OPS_ONNX_ON_HOST_H

#include "base/numbers.h"
#include "ops/host/hosting.h"

/* counts.c */
HostRun onnx_nonzero, onnx_compress, onnx_unique, onnx_non_max_suppression;
Check onnx_check_nonzero, onnx_check_compress, onnx_check_unique, onnx_check_non_max_suppression;

/* regions.c */
HostRun onnx_roi_align, onnx_max_roi_pool;

/* beyond_primitives.c */
HostRun onnx_determinant, onnx_bit_cast;

/* sequences.c */
HostRun onnx_sequence_empty, onnx_sequence_construct, onnx_sequence_length, onnx_sequence_at,
    onnx_sequence_insert, onnx_sequence_erase, onnx_split_to_sequence, onnx_concat_from_sequence;
Check onnx_check_sequence, onnx_check_sequence_length;
HostRun onnx_optional, onnx_optional_has_element, onnx_optional_get_element;
Check onnx_check_optional, onnx_check_optional_has_element, onnx_check_optional_get_element;

/* strings.c */
HostRun onnx_string_concat, onnx_regex_full_match, onnx_string_split, onnx_string_normalizer,
    onnx_cast_strings;
Check onnx_check_regex, onnx_check_string_split, onnx_check_string_normalizer;

#endif

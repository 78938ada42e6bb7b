/* TensorFlow's counts, tensor lists and tensor arrays: the host operators that table.c names. */
#ifndef FUSEL_OPS_TENSORFLOW_ON_HOST_H
#define FUSEL_OPS_TENSORFLOW_ON_HOST_H

#include "base/numbers.h"
#include "ops/host/hosting.h"

/* counts.c */
HostRun tf_where, tf_unique, tf_non_max_suppression;
Check tf_check_where, tf_check_unique, tf_check_non_max_suppression;

/* lists.c. A tensor array is a list too, which travels in its flow. The variant tells the two apart. */
enum { OF_LIST, OF_ARRAY };
HostRun tf_list_empty, tf_list_reserve, tf_array_new, tf_list_from_tensor, tf_list_scatter_new, tf_list_split;
HostRun tf_list_length, tf_list_element_shape, tf_list_get, tf_list_stack, tf_list_gather, tf_list_concat;
HostRun tf_list_set, tf_list_push, tf_list_pop, tf_list_resize, tf_list_scatter, tf_array_close;
Check tf_check_list, tf_check_array_new, tf_check_list_contents, tf_check_list_pop, tf_check_list_length;
HostRun tf_optional_of, tf_optional_none, tf_optional_has_value, tf_optional_value;
Check tf_check_optional;

/* variants.c */
HostRun tf_zeros_like_variant, tf_add_variants, tf_ragged_to_variant, tf_ragged_from_variant,
    tf_shape_of_variants;
Check tf_check_variant, tf_check_ragged_to_variant, tf_check_ragged_from_variant;

#endif

/* TensorFlow's operators for preparing features: sparse and ragged tensors, strings, tables. They run on the
 * host. */
#ifndef FUSEL_OPS_TENSORFLOW_FEATURES_FEATURES_H
#define FUSEL_OPS_TENSORFLOW_FEATURES_FEATURES_H

#include "ops/host/counts.h"
#include "ops/host/elementwise.h"

/* light.c: the `run` of ordinary operators, for where they stand between host operators */
HostRun tf_host_reshape, tf_host_expand_dims, tf_host_squeeze, tf_host_shape, tf_host_size, tf_host_cast,
    tf_host_equality, tf_host_floor_divide, tf_host_slice, tf_host_strided_slice, tf_host_unpack,
    tf_host_tile, tf_host_transpose, tf_host_pack, tf_host_concat, tf_host_gather, tf_host_gather_nd,
    tf_host_reduce, tf_host_range, tf_host_fill, tf_host_bucketize, tf_host_one_hot;

/* segments.c. The variant is a Prim, or one of these. */
enum { SEGMENT_MEAN = PRIM_COUNT, SEGMENT_SQRT_N };
HostRun tf_segment, tf_sparse_segment, tf_sparse_segment_grad, tf_host_unsorted_segment, tf_embedding_bags;

/* partitions.c */
HostRun tf_dynamic_partition, tf_host_dynamic_stitch, tf_dense_bincount, tf_sparse_bincount,
    tf_ragged_bincount, tf_count_ids, tf_histogram;
Check tf_check_histogram;

/* sparse.c */
typedef struct SparseTensor {
    int64_t count;
    const int64_t *indices; /* a row for each value */
    const Tensor *values;
    Shape shape;
} SparseTensor;

enum { NO_VALUES = -1 };
/* From these inputs. The indices are not checked against the shape. */
bool read_sparse(Hosting *hosting, int indices, int values, int shape, SparseTensor *sparse);
/* The number of a value's element in the dense tensor, or -1 with the error set. */
int64_t sparse_locate(Hosting *hosting, const SparseTensor *x, int64_t value);
/* The numbers of the values, in the order of their indices. */
int64_t *sparse_order(Hosting *hosting, SparseTensor *x);
/* The outputs are the indices and the values that are picked, and perhaps the shape. */
bool sparse_put_picked(Hosting *hosting, const SparseTensor *x, const int64_t *picks, int64_t count);
HostRun tf_sparse_reshape, tf_sparse_fill_empty_rows, tf_ragged_fill_empty_rows, tf_fill_empty_rows_grad,
    tf_sparse_to_dense, tf_sparse_reorder, tf_sparse_concat, tf_sparse_slice, tf_sparse_split,
    tf_sparse_matmul;
Check tf_check_sparse_split;

/* sparse_math.c */
HostRun tf_sparse_with_dense, tf_sparse_add_to_dense, tf_sparse_reduce, tf_sparse_reduce_sparsely,
    tf_sparse_with_sparse, tf_sparse_softmax, tf_count_sparsely, tf_search_sorted;
Check tf_check_search_sorted;

/* ragged.c */
/* Where each row of `count` values starts, and where the last ends. */
const int64_t *read_splits(Hosting *hosting, int input, int64_t count, int64_t *rows);
HostRun tf_ragged_to_tensor, tf_ragged_to_sparse, tf_ragged_range, tf_ragged_gather;
Check tf_check_ragged_range, tf_check_ragged_gather;

/* examples.c */
enum { PARSE_V1, PARSE_V2, PARSE_SINGLE, PARSE_SEQUENCE };
HostRun tf_parse_example;
Check tf_check_parse_example;

/* records.c */
HostRun tf_decode_csv, tf_decode_raw, tf_encode_base64, tf_decode_base64;
Check tf_check_decode_csv, tf_check_decode_raw;

/* sets.c */
HostRun tf_list_difference, tf_set_operation, tf_set_size;

/* candidates.c */
HostRun tf_shuffle, tf_sample_candidates, tf_accidental_hits;

/* hashing.c */
enum { HASH_FAST, HASH_STRONG, HASH_OLD };
enum { CROSS_V1, CROSS_JOINED, CROSS_HASHED };
HostRun tf_hash_bucket, tf_fingerprint, tf_sparse_cross, tf_ragged_cross;
Check tf_check_fingerprint, tf_check_cross;

/* tables.c */
HostRun tf_table, tf_table_fill, tf_table_from_file, tf_table_find, tf_table_size, tf_table_change,
    tf_table_export, tf_stored_strings;
Check tf_check_table, tf_check_table_use, tf_check_stored_strings;

/* strings.c and splitting.c */
HostRun tf_as_string, tf_string_to_number, tf_change_case, tf_string_strip, tf_string_length, tf_substr,
    tf_string_join, tf_reduce_join, tf_regex_replace, tf_regex_full_match, tf_assert, tf_string_format,
    tf_string_split, tf_string_split_v2, tf_string_n_grams, tf_unicode_decode, tf_unicode_encode;
Check tf_check_regex, tf_check_string_to_number, tf_check_unicode_decode;

/* Checks that only give types, as infer_outputs says them. */
#define GIVES(name, types)                                   \
    static inline bool tf_gives_##name(Checking *checking) { \
        return infer_outputs(checking, types);               \
    }
GIVES(to_strings, "s=")
GIVES(to_ids, "l=")
GIVES(to_lengths, "i=")
GIVES(joined, "s?")
GIVES(like_rows, "0r")
GIVES(parts, "0?")
GIVES(of_third, "2?")
GIVES(sparse_reshape, "l2 l1")
GIVES(filled_sparse, "l2 11 b1 l1")
GIVES(filled_ragged, "l1 11 b1 l1")
GIVES(filled_grad, "11 10")
GIVES(sparse, "l2 11 l1")
GIVES(of_second, "1?")
GIVES(of_fourth, "3?")
GIVES(of_fifth, "4?")
GIVES(segment_grad, "0r 11")
GIVES(split, "l2 s1 l1")
GIVES(n_grams, "s1 11")
GIVES(list_of_strings, "s1")
GIVES(counts, "2r")
GIVES(set_of_first, "l2 01 l1")
GIVES(set_sizes, "i?")
GIVES(candidates, "l1 f= f1")
GIVES(hits, "i1 l1 f1")
GIVES(values, "11")
#undef GIVES
Check tf_check_sparse_concat, tf_check_ragged_to_sparse;

#endif

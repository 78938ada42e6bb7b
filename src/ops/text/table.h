/* A table from integers or strings to values of any dtype. Many threads may use one. */
#ifndef FUSEL_OPS_TEXT_TABLE_H
#define FUSEL_OPS_TEXT_TABLE_H

#include "ops/host/dense.h"

typedef struct TableType {
    DType key_dtype, value_dtype;
    Shape value_shape;
    bool is_mutable; /* else it must be filled before it is used */
    /* One that is dense is imported and exported as the buckets of TensorFlow's own table, in which these two
     * keys mark those that are empty and deleted. */
    bool is_dense;
    Scalar marks[2];
} TableType;

typedef struct Table Table;

/* It lives as long as the context. NULL on failure. */
Table *table_new(Context *cx, const TableType *type);
const TableType *table_type(const Table *table);

/* Replaces its contents by copies of these. A key may come twice only with one value. */
bool table_fill(Table *table, const Tensor *keys, const Tensor *values, const Origin *origin, Error *error);
/* Copies its contents into `cx`, in the order in which the keys came, as table_fill takes them. */
bool table_export(Context *cx, Table *table, Tensor *keys, Tensor *values);

/* Sets output 0 to the values of the keys. `fallback` is one value, or one for each key. */
bool table_find(Hosting *hosting, Table *table, const Tensor *keys, const Tensor *fallback);
bool table_size(Hosting *hosting, Table *table, int64_t *size);
/* Sets the values of these keys, or with no values removes them. */
bool table_change(Hosting *hosting, Table *table, const Tensor *keys, const Tensor *values);

#endif

/* A table from integers or strings to values of any dtype. Many threads may use one. */
#ifndef FUSEL_OPS_TEXT_TABLE_H
#define FUSEL_OPS_TEXT_TABLE_H

#include "ops/host/dense.h"

typedef struct Table Table;

/* It lives as long as the context. Unless it `may_be_empty`, it must be filled before it is used. NULL on
 * failure. */
Table *table_new(Context *cx, DType key_dtype, DType value_dtype, const Shape *value_shape,
                 bool may_be_empty);
DType table_key_dtype(const Table *table);
DType table_value_dtype(const Table *table);
const Shape *table_value_shape(const Table *table);

/* Replaces its contents by copies of these. A key may come twice only with one value. */
bool table_fill(Table *table, const Tensor *keys, const Tensor *values, const Origin *origin, Error *error);
/* Sets output 0 to the values of the keys. `fallback` is one value, or one for each key. */
bool table_find(Hosting *hosting, Table *table, const Tensor *keys, const Tensor *fallback);
bool table_size(Hosting *hosting, Table *table, int64_t *size);

#endif

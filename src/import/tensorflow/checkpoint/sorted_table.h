/* A checkpoint's index file: records in the order of their keys, in the table format of LevelDB. */
#ifndef FUSEL_IMPORT_TENSORFLOW_CHECKPOINT_SORTED_TABLE_H
#define FUSEL_IMPORT_TENSORFLOW_CHECKPOINT_SORTED_TABLE_H

#include "base/file.h"

typedef struct Record {
    Bytes key, value;
} Record;

typedef LIST(Record) Records;

/* Verifies every checksum. The values point into `file`. */
bool sorted_table_read(Context *cx, Bytes file, Records *records);
/* Sorts the records, whose keys differ, and gives the file. Its data is NULL on failure. */
Bytes sorted_table_write(Context *cx, Records records);

#endif

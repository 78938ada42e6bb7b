/* TensorFlow spells the lookup of an embedding for a list of ids, and their sum or mean, as up to twenty
 * operators. A shortcut does that in one pass over the ids, with the same result. */
#ifndef FUSEL_IMPORT_TENSORFLOW_BAGS_H
#define FUSEL_IMPORT_TENSORFLOW_BAGS_H

#include "import/model.h"

/* Its inputs are a table, and those of SparseFillEmptyRows. Its attributes are "reduction", the name of a
 * sparse segment operator; "prunes", to leave out negative ids; and "zeros", for rows with no id. */
#define OP_EMBEDDING_BAGS "embedding bags"
/* An indicator column: the sum of the one-hot rows of a list of ids. Its inputs are the first three of
 * OneHot. */
#define OP_COUNT_IDS "count ids"

/* For a sorted model. */
bool tf_add_shortcuts(Model *model);

#endif

/* One function for many cases, each of which has been written out in full. Cases whose texts differ only in
 * numbers, constants and kernels are one variant, and what differs among them goes into a table. */
#ifndef FUSEL_COMPILE_VARIANTS_H
#define FUSEL_COMPILE_VARIANTS_H

#include "base/map.h"
#include "base/text.h"

typedef struct Variant Variant;

typedef struct CasePlace {
    int variant, row; /* -1 for a case that has no text */
} CasePlace;

/* Starts as `(Variants){.cx = cx}`. */
typedef struct Variants {
    Context *cx;
    Map by_form;
    LIST(Variant *) all;
    LIST(CasePlace) cases;
    int64_t number_count;
} Variants;

/* Adds the next case: the statements of a function, or NULL. `scratch` is for this call alone. */
bool variants_add(Variants *variants, Context *scratch, const char *statements);

typedef struct FunctionForm {
    const char *result, *name;
    const char *parameters, *arguments; /* each ends with a comma */
    const char *declarations;           /* that every variant starts with */
    const char *otherwise;              /* the result for a case that has no text */
} FunctionForm;

/* What the functions need, once before the first. */
void write_variant_support(Text *source);
/* Defines the static function, whose last parameter is the number of the case. */
void write_variants(Text *source, const Variants *variants, const FunctionForm *form);

#endif

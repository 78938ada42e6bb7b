/* Finding a page that is not in the TLB stalls the processor, above all in a virtual machine. It can look for
 * several at once, so the pages of many tiles are asked for together, before the first of those tiles runs.
 */
#ifndef FUSEL_ENGINES_PAGES_H
#define FUSEL_ENGINES_PAGES_H

#include "engines/engine.h"

/* For the tensors that tasks [first, end) walk from one end of a stretch to the other. */
void prefetch_pages(const Program *program, const Run *run, int64_t first, int64_t end);

#endif

/* The Ascend chips' hooks on a Model: slice assignments are rewritten where there is no SIMT, and judged. */
#ifndef FUSEL_TARGETS_ASCEND_HOOKS_H
#define FUSEL_TARGETS_ASCEND_HOOKS_H

/* For chips with SIMT, and for those without. A Target only points at one, so an engine does not see the
 * Model; lower/hook.h has the type. */
extern const struct ModelHook ascend_simt_hook, ascend_tile_hook;

#endif

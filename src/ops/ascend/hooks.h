/* The Ascend chips' hooks on a Model: slice assignments are rewritten where there is no SIMT, and judged. */
#ifndef FUSEL_OPS_ASCEND_HOOKS_H
#define FUSEL_OPS_ASCEND_HOOKS_H

/* For chips with SIMT, and for those without. A Target only points at one, so an engine does not see the
 * Model; ops/hook.h has the type. */
extern const struct ModelHook ascend_simt_hook, ascend_tile_hook;

#endif

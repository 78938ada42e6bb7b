#include "lower/hook.h"

#include "base/text.h"
#include "lower/driver.h"

const char *model_list_limits(Context *cx, const Model *model, const ModelHook *hook) {
    Text text = {.cx = cx};
    text_put(&text, "");
    for (int i = 0; hook && i < model->nodes.count; i++) {
        const ModelNode *node = model->nodes.items[i];
        Error limit;
        error_clear(&limit);
        if (node->op && node->facts->status == FUSEL_OK) hook->judge(cx, node, &limit);
        if (limit.status) text_print(&text, "  %s\n", limit.message);
    }
    return context_ok(cx) ? text.data : NULL;
}

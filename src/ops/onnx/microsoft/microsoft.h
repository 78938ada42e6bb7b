/* The float operators of the domain com.microsoft, which ONNX Runtime's optimisers write. */
#ifndef FUSEL_OPS_ONNX_MICROSOFT_H
#define FUSEL_OPS_ONNX_MICROSOFT_H

#include "ops/onnx/onnx.h"

/* fused.c */
Lower microsoft_biased_activation, microsoft_quick_gelu, microsoft_fused_matmul, microsoft_fused_gemm,
    microsoft_fused_conv;

/* norms.c */
enum { NORM_ABOUT_MEAN, NORM_ABOUT_ZERO };
Lower microsoft_simplified_norm, microsoft_skip_norm, microsoft_embed_norm;

/* attention.c */
Lower microsoft_attention, microsoft_quantised_attention, microsoft_multi_head_attention,
    microsoft_rotary_embedding;
/* The attribute "scale", for which 0 stands for the usual one. */
double microsoft_scale(Lowering *lowering, const Node *query);

/* grouped_attention.c */
Lower microsoft_group_query_attention;

#endif

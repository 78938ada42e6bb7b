/* ONNX's operators that are loops over the steps of a sequence. */
#ifndef FUSEL_OPS_ONNX_RECURRENT_H
#define FUSEL_OPS_ONNX_RECURRENT_H

#include "ops/control.h"
#include "ops/onnx/onnx.h"

/* recurrent.c */
enum { CELL_RNN, CELL_GRU, CELL_LSTM, CELL_QUANTISED_LSTM };
extern const Recurrence onnx_one_state, onnx_two_states, onnx_quantised_states;
Lower onnx_recurrent;
Check onnx_check_recurrent;

/* linear_attention.c */
extern const Recurrence onnx_token_by_token;
Lower onnx_linear_attention;

#endif

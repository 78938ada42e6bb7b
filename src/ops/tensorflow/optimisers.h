/* Optimiser steps. Each rule is written once, and serves both its dense operator, which becomes primitives,
 * and its sparse one, which updates rows in place on the host. */
#ifndef FUSEL_OPS_TENSORFLOW_OPTIMISERS_H
#define FUSEL_OPS_TENSORFLOW_OPTIMISERS_H

#include "ops/operator.h"

/* The variants. The first inputs are the variable and its slots. A sparse form has indices after the
 * gradient. */
#define UPDATE_RULES(X) /* id, rule, the gradient's input */ \
    X(DESCENT, descent, 2)                                   \
    X(MOMENTUM, momentum, 3)                                 \
    X(KERAS_MOMENTUM, keras_momentum, 3)                     \
    X(ADAGRAD, adagrad, 3)                                   \
    X(ADAGRAD_V2, adagrad, 4)                                \
    X(ADADELTA, adadelta, 6)                                 \
    X(RMS_PROP, rms_prop, 7)                                 \
    X(CENTRED_RMS_PROP, rms_prop, 8)                         \
    X(FTRL, ftrl, 3)                                         \
    X(PROXIMAL_DESCENT, proximal_descent, 4)                 \
    X(PROXIMAL_ADAGRAD, proximal_adagrad, 5)                 \
    X(ADAM, adam, 9)                                         \
    X(AMSGRAD, adam, 10)                                     \
    X(ADAMAX, adamax, 8)
#define AS_ENUM(id, rule, gradient) RULE_##id,
enum { UPDATE_RULES(AS_ENUM) };
#undef AS_ENUM

Lower tf_apply;
HostRun tf_apply_to_rows;

#endif

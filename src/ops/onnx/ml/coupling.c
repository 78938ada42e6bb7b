/* A probability for each class from those of the contests between pairs of them, by the second method of Wu,
 * Lin and Weng (2004). It stops as early as LIBSVM does, since that is what the fitted model gives. */
#include <math.h>

#include "ops/onnx/ml/ml.h"

enum { MOST_ROUNDS = 100 };

/* Minimises p'Qp where p sums to 1. */
typedef struct Coupling {
    int64_t classes;
    double *q, *p, *qp;
} Coupling;

static void weigh_contests(const Coupling *c, const double *wins) {
    int64_t count = c->classes;
    for (int64_t i = 0; i < count; i++) c->q[i * count + i] = 0, c->p[i] = 1 / (double)count;
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = i + 1; j < count; j++) {
            double won = *wins++, lost = 1 - won;
            c->q[i * count + i] += lost * lost;
            c->q[j * count + j] += won * won;
            c->q[i * count + j] = c->q[j * count + i] = -won * lost;
        }
}

/* One sweep of coordinate descent. False if p was good enough already. */
static bool improve(const Coupling *c) {
    int64_t count = c->classes;
    double cost = 0, gap = 0;
    for (int64_t i = 0; i < count; i++) {
        c->qp[i] = 0;
        for (int64_t j = 0; j < count; j++) c->qp[i] += c->q[i * count + j] * c->p[j];
        cost += c->p[i] * c->qp[i];
    }
    for (int64_t i = 0; i < count; i++) gap = fmax(gap, fabs(c->qp[i] - cost));
    if (gap < 0.005 / (double)count && !isnan(cost)) return false;
    for (int64_t i = 0; i < count; i++) {
        const double *row = c->q + i * count;
        double step = (cost - c->qp[i]) / row[i], shrink = 1 / (1 + step);
        cost = (cost + step * (step * row[i] + 2 * c->qp[i])) * shrink * shrink;
        c->p[i] += step;
        for (int64_t j = 0; j < count; j++) c->qp[j] = (c->qp[j] + step * row[j]) * shrink, c->p[j] *= shrink;
    }
    return true;
}

bool ml_couple_pairs(Hosting *hosting) {
    const Shape *pairs = &hosting->inputs[0]->shape;
    int64_t count = (int64_t)llround(0.5 + sqrt(0.25 + 2 * (double)pairs->dims[1]));
    const double *wins = host_elements_as(hosting, 0, FUSEL_FLOAT64);
    double *room = HOST_SCRATCH(hosting, double, (count + 2) * count);
    float *result =
        wins && room ? host_output(hosting, 0, FUSEL_FLOAT32, &(Shape){2, {pairs->dims[0], count}}) : NULL;
    if (!result) return false;
    Coupling coupling = {count, room, room + count * count, room + (count + 1) * count};
    for (int64_t sample = 0; sample < pairs->dims[0] && !host_interrupted(hosting); sample++) {
        weigh_contests(&coupling, wins + sample * pairs->dims[1]);
        for (int round = 0; round < MOST_ROUNDS && improve(&coupling);) round++;
        for (int64_t i = 0; i < count; i++) *result++ = (float)coupling.p[i];
    }
    return context_ok(hosting->cx);
}

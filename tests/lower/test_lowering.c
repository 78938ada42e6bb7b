/* What a call needs, what it may be fed, what is folded once, and the order of reads and writes. */
#include <stdio.h>
#include <string.h>

#include "lower/driver.h"
#include "runtime/call.h"
#include "support/testing.h"
#include "support/text_model.h"

#define TWENTY "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20"

static void assert_names(const fusel_model *model, fusel_role role, const char *expected) {
    char names[256] = "";
    for (int i = 0, length = 0; i < fusel_model_count(model, role); i++)
        length += snprintf(names + length, sizeof names - length, "%s%s", i ? " " : "",
                           fusel_model_name(model, role, i));
    assert_string_equal(names, expected);
}

static void set_variable(fusel_model *model, const char *name, const char *value) {
    fusel_tensor tensor = text_tensor(value);
    assert_int_equal(fusel_variable_set(model, name, &tensor), FUSEL_OK);
}

TEST(only_what_the_fetches_need_is_fed_or_refused) {
    fusel_model *model = text_model("x = input int32[]; w = input int32[]; z = input int32[]; y = Neg(x);"
                                    "sum = Add(w, z); odd = Mystery(x); bad = Add(x); p = Neg(q); q = Neg(p)",
                                    NULL);
    assert_runs(model, "x = int32[] 2", "y = int32[] -2");
    assert_refuses(model, "x = int32[] 2", "sum", FUSEL_INVALID, "inputs 'w', 'z' are needed and not given");
    assert_refuses(model, "x = int32[] 2", "odd", FUSEL_UNSUPPORTED, "node 'odd' (Mystery)");
    assert_refuses(model, "x = int32[] 2", "bad", FUSEL_INVALID, "node 'bad' (Add): takes 2 inputs");
    assert_refuses(model, "x = int32[] 2", "y:1", FUSEL_INVALID, "cannot fetch 'y:1'");
    assert_refuses(model, "", "p", FUSEL_INVALID, "depends on its own result");
    assert_runs(model, "q = int32[] 2", "p = int32[] -2");
}

TEST(what_lowering_leaves_unread_is_refused) {
    fusel_model *model =
        text_model("x = input float32[1,0]; hinted = MatMul(x, x) transpose_b=1 grad_a=1 T=float32; newer = "
                   "Neg(x) speed=2;"
                   "typo = softmax(x) keep_axes=1; w = const int8[20] " TWENTY "; folded = Neg(w) speed=2;"
                   "first = const int32[1] 0; twice = slice(w, first) begin=[1]; odd = Placeholder() speed=2",
                   NULL);
    assert_runs(model, "x = float32[1,0]", "hinted = float32[1,1] 0");
    assert_refuses(model, "x = float32[1,0]", "newer", FUSEL_UNSUPPORTED, "(Neg): attribute 'speed'");
    assert_refuses(model, "x = float32[1,0]", "typo", FUSEL_UNSUPPORTED, "attribute 'keep_axes'");
    assert_refuses(model, "", "folded", FUSEL_UNSUPPORTED, "attribute 'speed'");
    assert_refuses(model, "", "twice", FUSEL_UNSUPPORTED, "attribute 'begin'");
    assert_refuses(model, "odd = int8[] 1", "odd", FUSEL_UNSUPPORTED, "attribute 'speed'");
    assert_runs(model, "newer = float32[1,0]", "newer = float32[1,0]");
}

TEST(a_check_on_a_control_edge_runs) {
    fusel_model *model =
        text_model("x = input float32[2]; finite = CheckNumerics(x); y = Neg(x, ^finite)", NULL);
    assert_runs(model, "x = float32[2] 1 2", "y = float32[2] -1 -2; finite = float32[2] 1 2");
    assert_refuses(model, "x = float32[2] 1 inf", "y", FUSEL_INVALID, "node 'finite' (CheckNumerics)");
}

TEST(a_fault_in_a_node_that_is_only_awaited_is_raised) {
    fusel_model *model = text_model("n = input int32[2]; q = Div(n, n); half = Neg(q); y = Neg(n, ^half);"
                                    "picked = Gather(n, n)",
                                    NULL);
    assert_runs(model, "n = int32[2] 1 1", "y = int32[2] -1 -1; ^picked");
    assert_refuses(model, "n = int32[2] 1 0", "y", FUSEL_INVALID, "node 'q' (Div)");
    assert_refuses(model, "n = int32[2] 1 2", "^picked", FUSEL_INVALID, "node 'picked' (Gather)");
}

TEST(all_unsupported_operators_are_listed_with_what_to_feed) {
    fusel_model *model = text_model("x = input int32[]; s = Spell(x); same = Identity(s); id = Count(same);"
                                    "r = Guess(x); t = Guess(x); y = AddN(id, r, t:1, r)",
                                    NULL);
    assert_refuses(model, "", "y", FUSEL_UNSUPPORTED, "node 's' (Spell)");
    assert_contains(fusel_error(), "node 'id' (Count)");
    assert_contains(fusel_error(), "node 'r' (Guess), and 1 more");
    assert_contains(fusel_error(), "feed 'id', 'r', 't:1'.");
    assert_runs(model, "id = int8[] 1; r = int8[] 2; t:1 = int8[] 4", "y = int8[] 9");
}

TEST(a_refusal_with_many_causes_names_a_node_for_each) {
    char nodes[4096] = "n0 = input int32[]";
    for (int i = 1, length = (int)strlen(nodes); i <= 30; i++)
        length += snprintf(nodes + length, sizeof nodes - length, "; n%d = Unknown%d(n%d)", i, i, i - 1);
    strncat(nodes, "; y = Neg(n30)", 20);
    assert_refuses(text_model(nodes, NULL), "", "y", FUSEL_UNSUPPORTED, "node 'n1' (Unknown1)");
    assert_contains(fusel_error(), "node 'n30' (Unknown30)\n  To leave out what comes before, feed 'n30'.");
}

TEST(any_tensor_can_be_fed_if_its_type_fits) {
    fusel_model *model = text_model("x = input int32[2,?]; parts = Unpack(x) num=2; k = const int32[] 10;"
                                    "scale = PlaceholderWithDefault(k); y = Mul(parts:1, scale)",
                                    NULL);
    assert_runs(model, "x = int32[2,1] 1 2", "y = int32[1] 20");
    assert_runs(model, "parts:1 = int32[1] 3; k = int32[] 5", "y = int32[1] 15; k = int32[] 5");
    assert_runs(model, "x = int32[2,1] 1 2; parts:1 = int32[1] 3; scale = int32[] 2",
                "parts = int32[1] 1; y = int32[1] 6");
    assert_refuses(model, "x = int64[2,1] 1 2", "y", FUSEL_INVALID, "input 'x' is int64");
    assert_refuses(model, "x = int32[1,2] 1 2", "y", FUSEL_INVALID,
                   "has shape [1,2], but the model declares [2,?]");
    assert_refuses(model, "k = int32[] 1; k:0 = int32[] 1", "k", FUSEL_INVALID, "fed twice");
}

TEST(a_fed_constant_overrules_what_was_inferred_from_it) {
    fusel_model *model =
        text_model("x = const int8[2,3] 1 2 3 4 5 6; axis = const int32[] 0; sum = Sum(x, axis);"
                   "pair = const int8[2] 10 20; y = Add(sum, pair)",
                   NULL);
    assert_refuses(model, "", "y", FUSEL_INVALID, "shapes [3] and [2] do not broadcast");
    assert_runs(model, "axis = int32[] 1", "y = int8[2] 16 35");
}

TEST(default_outputs_leave_out_writes_and_savers) {
    fusel_model *model = text_model(
        "x = input float32[]; v = variable float32[]; zero = const float32[] 0; start = Assign(v, zero);"
        "init = NoOp(^start); read = Identity(v); ready = IsVariableInitialized(v); y = Add(x, v);"
        "save = SaveV2(v); saved = Identity(zero, ^save); old = RestoreV2(); restore = Assign(v, old);"
        "step = AssignAdd(v, x); count = Identity(x, ^step); z = SaveTheDay(x)",
        NULL);
    assert_names(model, FUSEL_INPUTS, "x");
    assert_names(model, FUSEL_VARIABLES, "v");
    assert_names(model, FUSEL_OUTPUTS, "y z");
}

TEST(a_result_after_a_write_is_a_default_output_only_if_there_is_no_other) {
    fusel_model *model =
        text_model("x = input float32[]; v = variable float32[]; add = AssignAdd(v, x); y = Neg(v, ^add);"
                   "step = ApplyGradientDescent(v, x, x); loss = Identity(x, ^step)",
                   NULL);
    assert_names(model, FUSEL_OUTPUTS, "y");
}

TEST(targets_alone_fetch_nothing) {
    fusel_model *model =
        text_model("x = input int8[]; v = variable int8[]; y = Neg(x); add = AssignAdd(v, v)", NULL);
    fusel_call *call;
    assert_int_equal(fusel_prepare(model, NULL, NULL, (const char *[]){"add", NULL}, &call), FUSEL_OK);
    assert_int_equal(fusel_call_count(call, FUSEL_OUTPUTS) + fusel_call_count(call, FUSEL_INPUTS), 0);
    fusel_call_free(call);
}

static bool is_folded(const fusel_model *model, const char *name) {
    return model_find(model->source, name).node->facts->folded != NULL;
}

TEST(arithmetic_on_weights_is_folded_once_unless_it_expands) {
    fusel_model *model = text_model(
        "w = const int8[20] " TWENTY
        "; wide = Cast(w) DstT=int32; two = const int32[] 2; twice = Mul(wide, two);"
        "one = const int32[] 1; column = ExpandDims(twice, one); square = Add(column, twice);"
        "x = input int32[]; shifted = Add(square, x); axes = const int32[2] 0 1; y = Sum(shifted, axes)",
        NULL);
    assert_true(is_folded(model, "twice"));
    assert_false(is_folded(model, "wide") || is_folded(model, "square"));
    assert_runs(model, "x = int32[] 1", "y = int32[] 17200");
    assert_runs(model, "x = int32[] 0; two = int32[] 1", "y = int32[] 8400; wide = int32[20] " TWENTY);
}

TEST(a_fault_among_constants_is_left_for_the_call_that_needs_it) {
    fusel_model *model =
        text_model("w = const int32[20] " TWENTY "; zero = const int32[] 0; bad = Div(w, zero);"
                   "worse = Neg(bad); good = Neg(w); y = Sum(w, zero)",
                   NULL);
    assert_true(is_folded(model, "good"));
    assert_false(is_folded(model, "worse"));
    assert_runs(model, "", "y = int32[] 210");
    assert_refuses(model, "", "bad", FUSEL_INVALID, "node 'bad' (Div)");
}

TEST(operands_of_another_type_than_the_operator_takes_are_invalid) {
    fusel_model *model =
        text_model("n = const int32[] 7; b = const bool[] 1; half = RealDiv(n, n) T=float32;"
                   "both = LogicalAnd(n, n); flipped = Invert(b); y = SelectV2(b, n, n) T=int32",
                   NULL);
    assert_runs(model, "", "y = int32[] 7");
    assert_refuses(model, "", "half", FUSEL_INVALID, "attribute 'T' is float32, and no input is");
    assert_refuses(model, "", "both", FUSEL_INVALID, "node 'both' (LogicalAnd): does not take int32");
    assert_refuses(model, "", "flipped", FUSEL_INVALID, "does not take bool");
}

TEST(a_fault_is_found_among_elements_that_are_not_read) {
    fusel_model *model =
        text_model("n = input int32[2]; q = Div(n, n); zero = const int32[1] 0; one = const int32[1] 1;"
                   "y = Slice(q, zero, one)",
                   NULL);
    assert_runs(model, "n = int32[2] 5 3", "y = int32[1] 1");
    assert_refuses(model, "n = int32[2] 5 0", "y", FUSEL_INVALID, "node 'q' (Div)");
}

TEST(a_long_segment_sum_stays_accurate) {
    fusel_model *model =
        text_model("x = input float32[]; zero = const int32[] 0; one = const int32[] 1;"
                   "rows = const int32[1] 500000; data = Fill(rows, x); ids = Fill(rows, zero);"
                   "y = UnsortedSegmentSum(data, ids, one)",
                   NULL);
    assert_runs(model, "x = float32[] 0.1", "y = float32[1] 50000");
}

TEST(a_variable_with_no_value_cannot_be_read) {
    fusel_model *model =
        text_model("v = variable int32[]; k = const int32[] 3; same = Identity(v); y = Neg(same);"
                   "set = Assign(same, k); ready = IsVariableInitialized(v); bad = Assign(k, k)",
                   NULL);
    assert_refuses(model, "", "y", FUSEL_INVALID, "node 'y' (Neg): variable 'v' has no value");
    assert_refuses(model, "", "v", FUSEL_INVALID, "variable 'v' has no value");
    assert_refuses(model, "", "bad", FUSEL_INVALID, "neither a variable nor an input");
    assert_runs(model, "", "ready = bool[] 0; ^set");
    assert_runs(model, "", "ready = bool[] 1; y = int32[] -3");
}

TEST(edges_order_reads_and_writes_and_otherwise_reads_come_first) {
    fusel_model *model = text_model(
        "v = variable int32[]; w = variable int32[]; k = const int32[] 1; bump_v = AssignAdd(v, k);"
        "bump_w = AssignAdd(w, k); free = Neg(v); after = Neg(v, ^bump_v); both = Add(bump_v, w); copy = "
        "Assign(w, v)",
        NULL);
    set_variable(model, "v", "int32[] 10");
    set_variable(model, "w", "int32[] 100");
    assert_runs(model, "", "after = int32[] -11; free = int32[] -10; v = int32[] 11");
    assert_runs(model, "", "bump_w = int32[] 101; both = int32[] 112");
    assert_runs(model, "", "bump_v = int32[] 13; copy = int32[] 12");
    assert_runs(model, "v = int32[] 50", "after = int32[] -51");
    assert_runs(model, "", "v = int32[] 13");
}

TEST(handles_share_a_variable_by_name_and_a_read_is_a_snapshot) {
    fusel_model *model = text_model(
        "a = VarHandleOp() shared_name='s' dtype=int32; b = VarHandleOp() shared_name='s' dtype=int32;"
        "k = const int32[] 1; passed = IdentityN(k, b); old = ReadVariableOp(a);"
        "bump = AssignAddVariableOp(passed:1, k, ^old); new = ReadVariableOp(a, ^bump); y = Pack(old, new)",
        NULL);
    assert_names(model, FUSEL_VARIABLES, "a");
    set_variable(model, "a", "int32[] 7");
    assert_runs(model, "", "y = int32[2] 7 8");
    assert_runs(model, "", "y = int32[2] 8 9");
}

TEST(optimisers_update_their_variables) {
    fusel_model *model = text_model(
        "w = variable float32[]; m = variable float32[]; v = variable float32[]; g = const float32[] 4;"
        "half = const float32[] 0.5; most = const float32[] 0.75; zero = const float32[] 0;"
        "adam = ResourceApplyAdam(w, m, v, half, most, half, half, most, zero, g) use_nesterov=1;"
        "descend = ApplyGradientDescent(w, half, g)",
        NULL);
    set_variable(model, "w", "float32[] 10");
    set_variable(model, "m", "float32[] 0");
    set_variable(model, "v", "float32[] 0");
    assert_runs(model, "", "^adam; w = float32[] 9.25; m = float32[] 2; v = float32[] 4");
    assert_runs(model, "", "descend = float32[] 7.25");
}

TEST(an_input_is_updated_in_place_and_keeps_its_type) {
    fusel_model *model = text_model("x = input int32[2]; y = Neg(x); set = Assign(x, y); z = Square(x, ^set);"
                                    "k = const int32[] 0; bad = Assign(x, k) validate_shape=0",
                                    NULL);
    fusel_tensor x = text_tensor("int32[2] 2 3"), z = {0};
    fusel_call *call;
    assert_int_equal(fusel_prepare(model, NULL, (const char *[]){"z", NULL}, NULL, &call), FUSEL_OK);
    assert_int_equal(fusel_run(call, &x, &z, NULL), FUSEL_OK);
    assert_tensor_is(&x, "int32[2] -2 -3");
    assert_tensor_is(&z, "int32[2] 4 9");
    fusel_free(z.data);
    fusel_call_free(call);
    assert_refuses(model, "x = int32[2] 2 3", "bad", FUSEL_INVALID, "cannot become int32[] in place");
}

static void list_order(const char *nodes, char *order) {
    Error error = {0};
    Context cx = {.error = &error};
    const Selection *selection = select_call(&cx, text_model(nodes, NULL)->source, NULL, NULL, NULL);
    assert_no_error(&error);
    for (int i = 0; i < selection->nodes.count; i++) *order++ = selection->nodes.items[i]->origin.name[0];
    *order = '\0';
    context_release(&cx);
}

TEST(the_order_of_lowering_ignores_the_order_in_the_file) {
    char one[8], other[8];
    list_order("x = input int32[]; a = Neg(x); b = Abs(x); y = Add(b, a)", one);
    list_order("y = Add(b, a); b = Abs(x); a = Neg(x); x = input int32[]", other);
    assert_string_equal(one, "bay");
    assert_string_equal(other, "bay");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_the_fetches_need_is_fed_or_refused),
        cmocka_unit_test(all_unsupported_operators_are_listed_with_what_to_feed),
        cmocka_unit_test(a_refusal_with_many_causes_names_a_node_for_each),
        cmocka_unit_test(a_fault_in_a_node_that_is_only_awaited_is_raised),
        cmocka_unit_test(a_result_after_a_write_is_a_default_output_only_if_there_is_no_other),
        cmocka_unit_test(targets_alone_fetch_nothing),
        cmocka_unit_test(any_tensor_can_be_fed_if_its_type_fits),
        cmocka_unit_test(a_fed_constant_overrules_what_was_inferred_from_it),
        cmocka_unit_test(default_outputs_leave_out_writes_and_savers),
        cmocka_unit_test(arithmetic_on_weights_is_folded_once_unless_it_expands),
        cmocka_unit_test(a_fault_among_constants_is_left_for_the_call_that_needs_it),
        cmocka_unit_test(a_check_on_a_control_edge_runs),
        cmocka_unit_test(what_lowering_leaves_unread_is_refused),
        cmocka_unit_test(operands_of_another_type_than_the_operator_takes_are_invalid),
        cmocka_unit_test(a_fault_is_found_among_elements_that_are_not_read),
        cmocka_unit_test(a_long_segment_sum_stays_accurate),
        cmocka_unit_test(a_variable_with_no_value_cannot_be_read),
        cmocka_unit_test(edges_order_reads_and_writes_and_otherwise_reads_come_first),
        cmocka_unit_test(handles_share_a_variable_by_name_and_a_read_is_a_snapshot),
        cmocka_unit_test(optimisers_update_their_variables),
        cmocka_unit_test(an_input_is_updated_in_place_and_keeps_its_type),
        cmocka_unit_test(the_order_of_lowering_ignores_the_order_in_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, text_model_release);
}

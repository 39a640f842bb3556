/* Expressions from a manifest, in checked 64-bit arithmetic. crosskern wrote their text. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    ck_runtime *rt;
    const char *next;
    const char *trouble;
} reader;

static const char OVERFLOWS[] = "overflows 64 bits";

static bool in_name(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

static bool is(const char *text, size_t length, const char *word)
{
    return strncmp(text, word, length) == 0 && !word[length];
}

static int64_t give_up(reader *r, const char *trouble)
{
    if (!r->trouble)
        r->trouble = trouble;
    return 0;
}

/* No value is ever INT64_MIN, so each can be negated and divided by -1. */
static int64_t add(reader *r, int64_t a, int64_t b)
{
    return (b > 0 ? a > INT64_MAX - b : a < -INT64_MAX - b) ? give_up(r, OVERFLOWS) : a + b;
}

static int64_t multiply(reader *r, int64_t a, int64_t b)
{
    return b && llabs(a) > INT64_MAX / llabs(b) ? give_up(r, OVERFLOWS) : a * b;
}

static int64_t divide(reader *r, int64_t a, int64_t b)
{
    return b ? a / b - (a % b && (a < 0) != (b < 0)) : give_up(r, "divides by zero");
}

static int64_t modulo(reader *r, int64_t a, int64_t b)
{
    return b ? a % b + (a % b && (a < 0) != (b < 0) ? b : 0) : give_up(r, "divides by zero");
}

static int64_t apply(reader *r, const char *op, size_t length, int64_t a, int64_t b)
{
    switch (op[0]) {
    case '+': return add(r, a, b);
    case '-': return add(r, a, -b);
    case '*': return multiply(r, a, b);
    case '/': return divide(r, a, b);
    case '%': return modulo(r, a, b);
    case '<': return length == 2 ? a <= b : a < b;
    case '>': return length == 2 ? a >= b : a > b;
    case '=': return a == b;
    case '!': return a != b;
    case 'a': return a && b;
    case 'o': return a || b;
    case 'c': return -divide(r, -a, b);
    default: return (a < b) == is(op, length, "min") ? a : b;
    }
}

static int64_t look_up(reader *r, const char *name, size_t length)
{
    ck_runtime *rt = r->rt;
    int index = ck_find_value(rt->program, name, length);
    if (index >= 0) {
        ck_type type = rt->program->values[index].type;
        ck_bits bits = rt->values[index], sign = (ck_bits)1 << (8 * ck_size_of(type) - 1);
        if (ck_kind_of(type) == 'u')
            return bits > INT64_MAX ? give_up(r, OVERFLOWS) : (int64_t)bits;
        int64_t value = (int64_t)((bits ^ sign) - sign);
        return value == INT64_MIN ? give_up(r, OVERFLOWS) : value;
    }
    if (is(name, length, "compute_units"))
        return rt->device.compute_units;
    if (is(name, length, "cpu_device"))
        return rt->program->board.any_device && !rt->device.is_gpu;
    return is(name, length, "iteration") ? rt->pass : give_up(r, "has an unknown name");
}

static int64_t read_operation(reader *r);

static int64_t read_term(reader *r)
{
    const char *start = r->next;
    if (*start == '(') {
        r->next++;
        int64_t inner = read_operation(r);
        r->next += strlen(")");
        return inner;
    }
    if (*start == '-' || (*start >= '0' && *start <= '9')) {
        char *end;
        int64_t number = strtoll(start, &end, 10);
        r->next = end;
        return number;
    }
    while (in_name(*r->next))
        r->next++;
    size_t length = (size_t)(r->next - start);
    if (*r->next != '(')
        return look_up(r, start, length);
    r->next++;
    int64_t left = read_operation(r);
    r->next += strlen(", ");
    int64_t right = read_operation(r);
    r->next += strlen(")");
    return apply(r, start, length, left, right);
}

static int64_t read_operation(reader *r)
{
    int64_t left = read_term(r);
    if (*r->next != ' ')
        return left;
    const char *op = r->next + 1;
    size_t length = strcspn(op, " ");
    r->next = op + length + 1;
    return apply(r, op, length, left, read_term(r));
}

bool ck_evaluate(ck_runtime *rt, ck_expression expression, int64_t *result)
{
    reader r = {rt, expression, NULL};
    *result = read_operation(&r);
    return !r.trouble || ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "'%s' %s", expression, r.trouble);
}

bool ck_mentions(const char *text, size_t size, const char *word)
{
    for (size_t start = 0, end; start < size; start = end + 1) {
        for (end = start; end < size && in_name(text[end]);)
            end++;
        if (end > start && is(text + start, end - start, word))
            return true;
    }
    return false;
}

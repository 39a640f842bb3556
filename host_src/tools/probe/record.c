#include "probe.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *records;

void records_to(int descriptor)
{
    records = fdopen(descriptor, "w");
    if (!records)
        records = stdout;
}

void put_bytes(const void *data, size_t size)
{
    fprintf(records, "%zu:", size);
    if (size)
        fwrite(data, 1, size, records);
}

void put_text(const char *text)
{
    put_bytes(text, strlen(text));
}

void put_number(long long number)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", number);
    put_text(text);
}

void put_end(void)
{
    fputc('\n', records);
}

void put_pair(const char *kind, const char *text)
{
    put_text(kind);
    put_text(text);
    put_end();
}

void put_flush(void)
{
    fflush(records);
}

void put_step(const char *call)
{
    put_pair("step", call);
    put_flush();
}

void *must(void *allocated)
{
    if (!allocated) {
        fputs("out of memory\n", stderr);
        exit(1);
    }
    return allocated;
}

void list_add(List *list, const char *text)
{
    list->items = must(realloc(list->items, (list->count + 2) * sizeof *list->items));
    list->items[list->count++] = must(strdup(text));
    list->items[list->count] = NULL;
}

bool list_add_new(List *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i], text))
            return false;
    list_add(list, text);
    return true;
}

static int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

bool first_time(void **seen, const char *text)
{
    if (tfind(text, seen, compare))
        return false;
    must(tsearch(must(strdup(text)), seen, compare));
    return true;
}

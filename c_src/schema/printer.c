#include "schema/printer.h"

#include "json/write.h"

static void start_value(struct printer *printer, const char *key)
{
    if (printer->depth > 0) {
        buf_append_format(printer->out, "%s\n%*s", printer->has_sibling ? "," : "",
                          2 * printer->depth, "");
    }
    if (key != NULL) {
        write_json_string(printer->out, text_of(key));
        buf_append_string(printer->out, ": ");
    }
    printer->has_sibling = true;
}

void print_open(struct printer *printer, const char *key, char bracket)
{
    start_value(printer, key);
    buf_append_byte(printer->out, bracket);
    printer->depth++;
    printer->has_sibling = false;
}

void print_close(struct printer *printer, char bracket)
{
    printer->depth--;
    if (printer->has_sibling) {
        buf_append_format(printer->out, "\n%*s", 2 * printer->depth, "");
    }
    buf_append_byte(printer->out, bracket);
    printer->has_sibling = true;
}

void print_string(struct printer *printer, const char *key, struct text text)
{
    start_value(printer, key);
    write_json_string(printer->out, text);
}

void print_json(struct printer *printer, const char *key, struct text json)
{
    start_value(printer, key);
    buf_append(printer->out, json);
}

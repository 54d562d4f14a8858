#include "beam/node/arguments.h"

bool read_name(struct text *rest, struct topic_name *name)
{
    struct term_head head;
    return etf_read_head(rest, &head) && head.kind == TERM_BINARY &&
           topic_name_copy(name->string, head.bytes);
}

bool list_open(struct list_reader *list, struct text term)
{
    struct term_head head;
    if (!etf_read_head(&term, &head) || (head.kind != TERM_LIST && head.kind != TERM_EMPTY_LIST)) {
        return false;
    }
    *list = (struct list_reader){term, head.kind == TERM_LIST ? head.children - 1 : 0};
    struct list_reader ahead = *list;
    struct text element;
    while (list_next(&ahead, &element)) {
    }
    return head.kind == TERM_EMPTY_LIST ||
           (ahead.left == 0 && etf_read_head(&ahead.rest, &head) && head.kind == TERM_EMPTY_LIST);
}

bool list_next(struct list_reader *list, struct text *element)
{
    bool has_next = list->left > 0 && etf_read_term(&list->rest, element);
    list->left -= has_next;
    return has_next;
}

bool refuse_request(struct error *error, const char *expected)
{
    error_set(error, ERROR_BAD_REQUEST, NO_OFFSET, "Expected %s, found another term.", expected);
    return false;
}

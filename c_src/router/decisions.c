#include "router/decisions.h"

#include "json/scan.h"

/* An event echoes the user's values, and jansson would refuse the whole of it for a big integer. */
bool decisions_note_event(struct control *control, struct text event)
{
    struct tape *tape = &control->tape;
    struct error error;
    if (!scan_json(tape, event, &error)) {
        return error.code != ERROR_UNAVAILABLE;
    }
    const struct token *root = control->root = tape->tokens;
    struct text topic = control_text(control, "topic");
    const struct token *offset =
        control_find(control, control_find(control, root, "origin"), "offset");
    const struct token *code = control_find(control, control_find(control, root, "error"), "code");
    bool was_refused = code != NULL && code->kind == TOKEN_STRING &&
                       text_is(token_text(tape, code), error_code_name(ERROR_REFUSED));
    if (offset == NULL || offset->kind != TOKEN_INTEGER || (code != NULL && !was_refused) ||
        !topic_name_copy(control->destination, topic)) {
        return true;
    }
    bool is_refused =
        config_check_destination(control->config, control->router, control->destination) != NULL;
    struct table_key key = {.number = (uint64_t)offset->integer, .text = topic};
    return was_refused == is_refused || table_obtain(control->decisions, key, sizeof key) != NULL;
}

#include "router/receivers.h"

/* Each receiver is this, and then its texts in this order. */
struct sizes {
    size_t destination; /* with its NUL */
    size_t tag;
    size_t id;
    size_t additional_data;
};

/* Subscriptions come sorted by their destination. */
static bool is_repeat(const struct route *previous, const struct route *route)
{
    return !route_is_group(previous) && strcmp(previous->destination, route->destination) == 0;
}

bool receivers_copy(struct buf *receivers, const struct pointers *matches)
{
    receivers->size = 0;
    for (size_t i = 0; i < matches->count; i++) {
        const struct route *route = matches->items[i];
        if (i > 0 && is_repeat(matches->items[i - 1], route)) {
            continue;
        }
        struct sizes sizes = {strlen(route->destination) + 1, route_tag(route).size,
                              route_id(route).size, route->additional_data.size};
        buf_append(receivers, (struct text){(const char *)&sizes, sizeof sizes});
        buf_append(receivers, (struct text){route->destination, sizes.destination});
        buf_append(receivers, route->key.text);
        buf_append(receivers, route->additional_data);
    }
    return !receivers->failed;
}

static struct text take(struct text *rest, size_t size)
{
    struct text taken = {rest->data, size};
    *rest = text_after(*rest, size);
    return taken;
}

bool receivers_next(struct text *rest, struct receiver *receiver)
{
    struct sizes sizes;
    if (rest->size == 0) {
        return false;
    }
    memcpy(&sizes, take(rest, sizeof sizes).data, sizeof sizes);
    receiver->destination = take(rest, sizes.destination).data;
    receiver->tag = take(rest, sizes.tag);
    receiver->id = take(rest, sizes.id);
    receiver->additional_data = take(rest, sizes.additional_data);
    return true;
}

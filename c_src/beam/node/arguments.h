/* Reads the terms of subscribe, publish and ack. */
#pragma once

#include "config/config.h"
#include "term/read.h"

struct topic_name {
    char string[TOPIC_NAME_SIZE];
};

/* A binary that follows TOPIC_RULE. */
bool read_name(struct text *rest, struct topic_name *name);

/* Goes through a proper list. */
struct list_reader {
    struct text rest;
    uint64_t left;
};

bool list_open(struct list_reader *list, struct text term);

/* False after the last element. */
bool list_next(struct list_reader *list, struct text *element);

/* Sets `bad_request`, and returns false. */
bool refuse_request(struct error *error, const char *expected);

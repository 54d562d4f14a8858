/* The forms of a time that producers send, as epoch milliseconds. */
#pragma once

#include "json/tape.h"

/* The strings that are read, as far as a regular expression can tell. */
#define TIMESTAMP_PATTERN                                                                          \
    "^([0-9]{13}|[0-9]{4}-?(0[1-9]|1[0-2])-?(0[1-9]|[12][0-9]|3[01])[Tt ]"                         \
    "([01][0-9]|2[0-3]):?[0-5][0-9](:?([0-5][0-9]|60)([.,][0-9]+)?)? ?"                            \
    "(([Zz]|UTC|GMT)" ZONE_ANNOTATIONS_PATTERN "|"                                                 \
    "((UTC|GMT)?[+-]([01][0-9]|2[0-3])(:?[0-5][0-9]){0,2}|"                                        \
    "(UTC|GMT)[+-][0-9](:[0-5][0-9](:?[0-5][0-9])?)?)"                                             \
    "( [A-Z]{3,5}|" ZONE_ANNOTATIONS_PATTERN ")))$"
#define ZONE_ANNOTATIONS_PATTERN "(\\[[A-Za-z0-9/_+:=.-]+\\])*"

/* Reads a number or a string. Returns NULL, or what is wrong with it, worded to follow "found". */
const char *timestamp_read(const struct tape *tape, const struct token *token, int64_t *epoch_ms);

/* `loadnorm position`: shows and resets stored positions. */
#include "base/bounds.h"
#include "base/clock.h"
#include "cli/command.h"
#include "os/log.h"
#include "topic/backend.h"
#include "topic/file/journal.h"
#include "topic/file/state.h"

#include <inttypes.h>

enum {
    TIMEOUT_MS = 15000
};

enum target {
    TO_BEGINNING,
    TO_END,
    TO_WHAT_IS_LEFT
};

struct subject {
    const struct config *config;
    const struct pipeline *pipeline; /* NULL for a router */
    const char *topic;
    struct position_owner owner;
    struct cancellation cancellation;
    /* The position is sound, but a run that broke off had read further, and that part is gone. */
    bool is_lost_beyond;
};

static bool choose_owner(const struct arguments *arguments, struct position_owner *owner,
                         struct error *error)
{
    const char *group = arguments->options[OPTION_GROUP];
    bool is_replay = arguments->options[OPTION_REPLAY] != NULL;
    bool is_control = arguments->options[OPTION_CONTROL] != NULL;
    if ((group != NULL) + is_replay + is_control > 1) {
        error_fail(error, "give only one of --group, --replay and --control");
        return false;
    }
    if (group != NULL && !is_topic_name(group)) {
        error_fail(error, "expected --group to be a name of " TOPIC_RULE);
        return false;
    }
    *owner =
        (struct position_owner){.kind = group != NULL ? OWNER_GROUP : OWNER_RUN, .group = group};
    owner->kind = is_replay ? OWNER_REPLAY : owner->kind;
    owner->kind = is_control ? OWNER_CONTROL : owner->kind;
    return true;
}

static void choose_pipeline(struct subject *subject, const struct pipeline *pipeline)
{
    subject->pipeline = pipeline;
    subject->owner.pipeline = pipeline->name;
    subject->topic = subject->owner.kind == OWNER_REPLAY ? pipeline->errors : pipeline->input;
}

static void choose_router(struct subject *subject, const struct router *router)
{
    subject->owner.pipeline = router->name;
    subject->topic = router->control;
}

static bool choose_by_name(struct subject *subject, const char *name, struct error *error)
{
    if (subject->owner.kind == OWNER_CONTROL) {
        const struct router *router = command_find_router(subject->config, name, error);
        if (router != NULL) {
            choose_router(subject, router);
        }
        return router != NULL;
    }
    const struct pipeline *pipeline = command_find_pipeline(subject->config, name, error);
    if (pipeline != NULL) {
        choose_pipeline(subject, pipeline);
    }
    return pipeline != NULL;
}

static bool consult_journal(struct subject *subject, struct reader *reader, struct error *error)
{
    struct journal journal = {.pipeline = subject->pipeline, .reader = reader};
    bool is_sound = subject->owner.kind != OWNER_RUN || journal_recover(&journal, error);
    journal_free(&journal);
    subject->is_lost_beyond = !is_sound && error->code == ERROR_POSITION_LOST;
    return is_sound || subject->is_lost_beyond;
}

static struct reader *open_positions(struct subject *subject, struct error *error)
{
    subject->cancellation.deadline_ms = clock_monotonic_ms() + TIMEOUT_MS;
    struct reader *reader = reader_open(&(struct reading){.config = subject->config,
                                                          .topic = subject->topic,
                                                          .owner = subject->owner,
                                                          .reach = REACH_NONE,
                                                          .partition = ALL_PARTITIONS,
                                                          .cancellation = &subject->cancellation},
                                        error);
    if (reader != NULL && !consult_journal(subject, reader, error)) {
        reader_close(reader);
        return NULL;
    }
    return reader;
}

static void print_cursor(const struct reader *reader, const struct cursor *cursor)
{
    const struct position_owner *owner = &reader->reading.owner;
    printf("%s%s%s: %s, partition %" PRId32 ": ", owner->pipeline, owner->group != NULL ? "@" : "",
           owner->group != NULL ? owner->group : "", reader->reading.topic, cursor->partition);
    if (cursor->is_stored) {
        printf("position %" PRId64, cursor->next.offset);
    } else {
        printf("no position");
    }
    printf("%s, first %" PRId64 ", end %" PRId64, cursor->is_lost ? " (lost)" : "",
           cursor->first.offset, cursor->end.offset);
    if (cursor->watermark.has_last) {
        printf(", last timestamp %" PRId64, cursor->watermark.last);
    }
    printf("\n");
}

static bool show(struct subject *subject, struct error *error)
{
    struct reader *reader = open_positions(subject, error);
    for (size_t i = 0; reader != NULL && i < reader->cursor_count; i++) {
        reader->cursors[i].is_lost |= subject->is_lost_beyond;
        print_cursor(reader, &reader->cursors[i]);
    }
    reader_close(reader);
    return reader != NULL;
}

static bool show_all(struct subject *subject, struct error *error)
{
    const struct config *config = subject->config;
    bool is_control = subject->owner.kind == OWNER_CONTROL;
    bool is_shown = true;
    for (size_t i = 0; is_shown && is_control && i < config->router_count; i++) {
        choose_router(subject, &config->routers[i]);
        is_shown = show(subject, error);
    }
    for (size_t i = 0; is_shown && !is_control && i < config->pipeline_count; i++) {
        choose_pipeline(subject, &config->pipelines[i]);
        is_shown = subject->pipeline->normalizer == NULL || show(subject, error);
    }
    return is_shown;
}

static bool has_lost(const struct reader *reader)
{
    bool is_lost = false;
    for (size_t i = 0; i < reader->cursor_count; i++) {
        is_lost |= reader->cursors[i].is_lost;
    }
    return is_lost;
}

/* Time goes on from the last timestamp, unless the same records are to be read again. */
static void move_cursors(const struct subject *subject, struct reader *reader, enum target target)
{
    if (target == TO_WHAT_IS_LEFT && !has_lost(reader) && !subject->is_lost_beyond) {
        target = TO_BEGINNING;
    }
    for (size_t i = 0; i < reader->cursor_count; i++) {
        struct cursor *cursor = &reader->cursors[i];
        if (target == TO_WHAT_IS_LEFT && !cursor->is_lost) {
            cursor->is_moved = subject->is_lost_beyond; /* for its last timestamp */
            continue;
        }
        cursor->next = target == TO_END ? cursor->end : cursor->first;
        cursor->watermark.has_last &= target != TO_BEGINNING;
        cursor->is_lost = false;
        cursor->is_stored = cursor->is_moved = true;
    }
}

static bool reset_claimed(struct subject *subject, struct reader *reader, enum target target,
                          struct error *error)
{
    if (subject->owner.group != NULL && !reader->cursors->is_stored && !has_lost(reader)) {
        log_line("the group %s had no position, so it is new", subject->owner.group);
    }
    move_cursors(subject, reader, target);
    if ((subject->owner.kind == OWNER_RUN &&
         !journal_forget(subject->config, subject->pipeline, error)) ||
        !reader_commit(reader, error)) {
        return false;
    }
    for (size_t i = 0; i < reader->cursor_count; i++) {
        print_cursor(reader, &reader->cursors[i]);
    }
    return true;
}

static bool reset(struct subject *subject, const struct arguments *arguments, struct error *error)
{
    static const char *const targets[] = {[TO_BEGINNING] = "beginning", [TO_END] = "end"};
    size_t target = TO_WHAT_IS_LEFT;
    int claim = -1;
    struct reader *reader = NULL;
    bool is_reset =
        arguments_choice(arguments, OPTION_TO, targets, COUNT_OF(targets), &target, error) &&
        state_claim(subject->config, &subject->owner, &claim, error) &&
        (reader = open_positions(subject, error)) != NULL &&
        reset_claimed(subject, reader, (enum target)target, error);
    reader_close(reader);
    state_release(claim);
    return is_reset;
}

static bool act(const struct config *config, const struct arguments *arguments, struct error *error)
{
    struct subject subject = {.config = config};
    if (!choose_owner(arguments, &subject.owner, error)) {
        return false;
    }
    if (arguments->operand_count == 1) {
        return show_all(&subject, error);
    }
    return choose_by_name(&subject, arguments->operands[1], error) &&
           (strcmp(arguments->operands[0], "show") == 0 ? show(&subject, error)
                                                        : reset(&subject, arguments, error));
}

static enum exit_status act_and_finish(const struct config *config,
                                       const struct arguments *arguments)
{
    struct error error;
    return act(config, arguments, &error) ? command_finish_printing() : command_fail(&error);
}

static enum exit_status run_position(const struct arguments *arguments)
{
    size_t count = arguments->operand_count;
    bool shows = (count == 1 || count == 2) && strcmp(arguments->operands[0], "show") == 0 &&
                 arguments->options[OPTION_TO] == NULL;
    if (!shows && !(count == 2 && strcmp(arguments->operands[0], "reset") == 0)) {
        struct error error;
        error_fail(&error, "expected \"show [PIPELINE]\" or \"reset PIPELINE [--to WHERE]\"");
        return command_fail(&error);
    }
    return command_with_config(arguments, act_and_finish);
}

const struct command position_command = {
    .name = "position",
    .summary = "Show or reset how far pipelines have read",
    .operands = " show [PIPELINE] | reset PIPELINE",
    .options = 1U << OPTION_CONFIG | 1U << OPTION_GROUP | 1U << OPTION_REPLAY |
               1U << OPTION_CONTROL | 1U << OPTION_TO,
    .details = "Without --to, reset moves each lost position to the first record that is left.\n"
               "If none is lost, it goes back to the beginning, and records are written again.\n",
    .examples = "  loadnorm position show\n"
                "  loadnorm position reset reality_network_updates_1\n"
                "  loadnorm position reset reality_network_updates_1 --group alarms --to end\n",
    .run = run_position,
};

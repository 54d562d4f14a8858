/* How the pipelines of a config are joined by their topics. */
#include "base/bounds.h"
#include "config/pipeline.h"

static bool writes(const struct pipeline *pipeline, const char *topic)
{
    return pipeline->normalizer != NULL &&
           (strcmp(pipeline->output, topic) == 0 || strcmp(pipeline->errors, topic) == 0 ||
            strcmp(pipeline->jitter, topic) == 0);
}

static bool reads(const struct pipeline *pipeline, const char *topic)
{
    return pipeline->normalizer != NULL && strcmp(pipeline->input, topic) == 0;
}

static bool any_pipeline(const struct config *config,
                         bool (*uses)(const struct pipeline *, const char *), const char *topic)
{
    for (size_t i = 0; i < config->pipeline_count; i++) {
        if (uses(&config->pipelines[i], topic)) {
            return true;
        }
    }
    return false;
}

bool config_reads_topic(const struct config *config, const char *topic)
{
    return any_pipeline(config, reads, topic);
}

bool config_writes_topic(const struct config *config, const char *topic)
{
    return any_pipeline(config, writes, topic);
}

enum visit {
    NOT_VISITED,
    BEING_VISITED,
    VISITED
};

/* Goes upstream. Meeting a pipeline again on the way closes a loop. */
static bool measure_depth(const struct loader *loader, size_t index, enum visit *visits)
{
    struct config *config = loader->config;
    struct pipeline *pipeline = &config->pipelines[index];
    visits[index] = BEING_VISITED;
    for (size_t i = 0; i < config->pipeline_count; i++) {
        const struct pipeline *feeder = &config->pipelines[i];
        if (!writes(feeder, pipeline->input)) {
            continue;
        }
        if (visits[i] == BEING_VISITED) {
            problem_at(loader->problem, config->file, feeder->line,
                       "the pipeline %s would feed itself: it writes the topic %s, which %s",
                       feeder->name, pipeline->input,
                       feeder == pipeline ? "is its input" : "leads back to its input");
            return false;
        }
        if (visits[i] == NOT_VISITED && !measure_depth(loader, i, visits)) {
            return false;
        }
        pipeline->depth = feeder->depth < pipeline->depth ? pipeline->depth : feeder->depth + 1;
    }
    visits[index] = VISITED;
    return true;
}

/* Records are told apart by their origins, after a crash and in a replay. */
static bool check_distinct(const struct loader *loader, const struct pipeline *pipeline)
{
    const char *const topics[] = {pipeline->output, pipeline->errors, pipeline->jitter};
    for (const struct pipeline *other = loader->config->pipelines; other < pipeline; other++) {
        for (size_t i = 0; i < COUNT_OF(topics) && reads(other, pipeline->input); i++) {
            if (writes(other, topics[i])) {
                problem_at(loader->problem, loader->config->file, pipeline->line,
                           "the pipelines %s and %s both read %s, so they cannot both write %s",
                           other->name, pipeline->name, pipeline->input, topics[i]);
                return false;
            }
        }
    }
    return true;
}

bool pipelines_check_feeds(const struct loader *loader)
{
    struct config *config = loader->config;
    enum visit *visits = arena_array(&config->arena, config->pipeline_count, sizeof *visits);
    bool is_sound = allocated(visits, loader->problem);
    for (size_t i = 0; is_sound && i < config->pipeline_count; i++) {
        is_sound = config->pipelines[i].normalizer == NULL ||
                   (check_distinct(loader, &config->pipelines[i]) &&
                    (visits[i] == VISITED || measure_depth(loader, i, visits)));
    }
    return is_sound;
}

/* config.ini. */
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct config *config = load_config_text((struct text){(const char *)data, size}, &error);
    if (config == NULL) {
        require_harmless(error.message);
    }
    for (size_t i = 0; config != NULL && i < config->pipeline_count; i++) {
        const struct pipeline *p = &config->pipelines[i];
        require(p->normalizer == NULL || (is_topic_name(p->input) && is_topic_name(p->output) &&
                                          is_topic_name(p->errors) && is_topic_name(p->jitter)));
    }
    config_release(config);
    return 0;
}

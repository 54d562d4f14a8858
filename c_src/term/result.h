/* Messages and errors in external term format. */
#pragma once

#include "base/buf.h"
#include "base/record.h"
#include "schema/normalize.h"

/* The finished struct. `from` and `origin` may be NULL. */
void etf_message(struct buf *out, const struct normalizer *normalizer, const struct tape *tape,
                 const struct message *message, const char *from, const struct origin *origin);

/* `{Type, Timestamp, Key, Value, ...}`, with each declared name as its index in the schema. The
 * VM takes longer to decode a struct's atoms than all the rest of it. So a value with
 * declared names inside is a tuple too: `{Key, Value, ...}` for an object, and `{List}` for an
 * array. */
void etf_message_row(struct buf *out, const struct normalizer *normalizer, const struct tape *tape,
                     const struct message *message);

/* A tuple of the schema's names, to read rows with. */
void etf_names(struct buf *out, const struct schema *schema);

/* A map, or nil for NULL. */
void etf_origin(struct buf *out, const struct origin *origin);

/* `%Loadnorm.Error{}` */
void etf_exception(struct buf *out, const struct error *error);

/* `{:error, %Loadnorm.Error{}}` */
void etf_error(struct buf *out, const struct error *error);

/* `{Code, Path, Offset, Message}`, among rows. */
void etf_error_row(struct buf *out, const struct error *error);

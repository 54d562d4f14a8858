/* `loadnorm port`: one reply on standard output for each frame on standard input. */
#pragma once

#include "config/config.h"

/* Serves until standard input closes, which it does when the VM ends in any way. */
bool port_serve(const struct config *config, struct error *error);

#pragma once

/* mix.exs reads the version from this line. */
#define LOADNORM_VERSION "0.3.0"

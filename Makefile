# make             priv/loadnorm and the NIF
# make demo        the C node at work on an example file
# make test        every test
# make lint        formatters, clang-tidy, sanitizers, warnings as errors and Dialyzer
# make bench       speed beside the peers
# make format      rewrites the sources in the project's style
# make setup GOAL  installs the Debian packages that GOAL lacks, then makes it

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
BUILD ?= build

ifneq ($(filter setup,$(MAKECMDGOALS)),)

# The other goals run in a make of their own, so that they see what was installed, also under -j.
GOALS := $(filter-out setup,$(MAKECMDGOALS))

.PHONY: setup $(GOALS)
setup:
	@scripts/packages install $(or $(GOALS),test)
	$(if $(GOALS),@$(MAKE) --no-print-directory $(GOALS))
$(GOALS): setup
	@:

else

# mix passes these for the VM that it runs on.
ifndef ERL_ROOT
ERL_ROOT := $(shell erl -noshell -eval 'io:put_chars(code:root_dir()), halt().' 2>/dev/null)
endif
export ERL_ROOT CC CPPFLAGS

# Kafka and /metrics are built where their libraries are. LOADNORM_KAFKA=no and
# LOADNORM_METRICS=no leave them out.
found = $(shell echo '_Static_assert($(2), "too old");' | \
	$(CC) $(CPPFLAGS) -include $(1) -fsyntax-only -x c - >/dev/null 2>&1 && echo yes)
KAFKA := $(or $(LOADNORM_KAFKA),$(call found,librdkafka/rdkafka.h,RD_KAFKA_VERSION >= 0x02000000))
METRICS := $(or $(LOADNORM_METRICS),$(call found,microhttpd.h,MHD_VERSION >= 0x00097500))

sources = $(wildcard $(1:%=c_src/%/*.c))
CORE := $(call sources,base json schema config input pipeline term describe route) $(BUILD)/builtin_schemas.c
# An optional part is its folder, or the stand-in there that says what is missing.
optional = $(if $(filter yes,$(2)),$(filter-out %/absent.c,$(call sources,$(1))),c_src/$(1)/absent.c)
PROGRAM := $(CORE) $(call sources,service topic files run feed serve port node cli) \
	$(call optional,kafka,$(KAFKA)) $(call optional,http,$(METRICS))
NIF := $(filter-out c_src/describe/% c_src/route/%,$(CORE)) $(call sources,nif)
C_TESTS := $(wildcard test/c/*.c)
C_FILES := $(wildcard c_src/*/*.[ch] test/*/*.[ch])

LANGUAGE := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Ic_src -isystem '$(ERL_ROOT)/usr/include'
COMPILE := $(CC) $(LANGUAGE) $(WARNINGS) -pthread -fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS)
LIBS := -linih -lyaml -lm
PROGRAM_LIBS := $(if $(filter yes,$(KAFKA)),-lrdkafka) $(if $(filter yes,$(METRICS)),-lmicrohttpd)
EI := '$(ERL_ROOT)/usr/lib/libei.a'
# GNU ld's relaxations break the thread-local variables of some builds of libei.a.
ifeq ($(shell uname -sm),Linux x86_64)
EI += -Wl,--no-relax
endif

.PHONY: all demo test test-c test-elixir lint sanitize tidy bench format clean
.DELETE_ON_ERROR:

all: priv/loadnorm priv/loadnorm_nif.so

# Each flavour compiles the sources into a folder of its own, with its own flags.
objects = $(2:%.c=$(BUILD)/$(1)/%.o)
define flavour
$(BUILD)/$(1)/%.o: %.c $(BUILD)/settings
	@mkdir -p $$(@D)
	@$$(COMPILE) $(2) -MMD -MP -c $$< -o $$@
$(BUILD)/$(1)/unit_tests: $(call objects,$(1),$(CORE) $(C_TESTS)) | needs-test
	@$$(COMPILE) $(2) $$^ $$(LDFLAGS) $$(LIBS) -lcmocka -ljansson -o $$@
$(BUILD)/$(1)/loadnorm: $(call objects,$(1),$(PROGRAM))
	@$$(COMPILE) $(2) $$^ $$(LDFLAGS) $$(EI) $$(LIBS) $$(PROGRAM_LIBS) -o $$@
$(call objects,$(1),$(C_TESTS)): | needs-test
endef
$(eval $(call flavour,vector,))
$(eval $(call flavour,portable,-DLOADNORM_PORTABLE))
$(eval $(call flavour,strict,-Werror))
$(eval $(call flavour,sanitized-vector,$(SANITIZERS)))
$(eval $(call flavour,sanitized-portable,$(SANITIZERS) -DLOADNORM_PORTABLE -Werror))

$(BUILD)/vector/loadnorm_nif.so: $(call objects,vector,$(NIF))
	@$(COMPILE) -shared $^ $(LDFLAGS) $(LIBS) -o $@

$(BUILD)/mock_kafka: test/kafka/mock_kafka.c | needs-kafka
	@mkdir -p $(@D)
	@$(COMPILE) $< $(LDFLAGS) -lrdkafka -o $@

# Replaced and not overwritten, since a running VM may have the old one mapped.
priv/loadnorm priv/loadnorm_nif.so: priv/%: $(BUILD)/vector/%
	@cp $< $@.new && mv $@.new $@ && echo "Built $@"

$(BUILD)/builtin_schemas.c: scripts/embed-schemas $(wildcard priv/schemas/*.yaml)
	@mkdir -p $(@D)
	@$^ > $@

# Changes when the flags or the VM do: a NIF built for one OTP may not load in another.
$(BUILD)/settings: needs-all
	@mkdir -p $(@D)
	@echo $(COMPILE) $(LDFLAGS) $(PROGRAM_LIBS) '$(ERL_ROOT)'/erts-* > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

NEEDS := $(addprefix needs-,all demo kafka test lint bench)
.PHONY: $(NEEDS)
$(NEEDS): needs-%:
	@scripts/packages check $*

demo: all needs-demo
	@scripts/isolated mix run examples/demo.exs

test: test-c test-elixir

test-c: $(BUILD)/vector/unit_tests $(BUILD)/portable/unit_tests
	@set -e; for tests in $^; do $$tests; done

test-elixir: all $(BUILD)/mock_kafka needs-test
	@scripts/isolated mix test

# Left alone, a finding exits with 1, which the tests would take for a rejected message.
sanitize: export ASAN_OPTIONS := exitcode=99
sanitize: export UBSAN_OPTIONS := exitcode=99
sanitize: $(BUILD)/sanitized-vector/unit_tests $(BUILD)/sanitized-portable/unit_tests \
		$(BUILD)/sanitized-vector/loadnorm $(BUILD)/mock_kafka all
	@set -e; for tests in $(filter %_tests,$^); do $$tests; done
	LOADNORM_PROGRAM=$(BUILD)/sanitized-vector/loadnorm scripts/isolated \
		mix test --only program --warnings-as-errors

TIDY := $(addprefix tidy/,$(filter %.c,$(C_FILES)))
.PHONY: $(TIDY)
tidy: $(TIDY) needs-lint
	@clang-tidy --quiet c_src/json/scan.c -- $(LANGUAGE) -DLOADNORM_PORTABLE 2>/dev/null
$(TIDY): tidy/%: needs-lint
	@clang-tidy --quiet $* -- $(LANGUAGE) 2>/dev/null

lint: tidy sanitize $(call objects,strict,$(filter %.c,$(C_FILES))) needs-lint
	@clang-format --dry-run --Werror $(C_FILES)
	mix format --check-formatted
	MIX_ENV=test mix compile --force --warnings-as-errors
	MIX_ENV=dev mix compile --force --warnings-as-errors
	scripts/dialyzer $(BUILD)

# Not under mix, which since Elixir 1.15 takes the peers off the code path.
bench: all $(BUILD)/mock_kafka needs-bench
	@MIX_ENV=prod mix compile
	@scripts/isolated elixir -pa _build/prod/lib/loadnorm/ebin bench/run.exs $(BENCH)

format: needs-lint
	@clang-format -i $(C_FILES)
	mix format

clean:
	rm -rf $(BUILD) _build priv/loadnorm priv/loadnorm_nif.so

-include $(wildcard $(BUILD)/*/*/*.d $(BUILD)/*/*/*/*.d)

endif

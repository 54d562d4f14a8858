# `make sanitize` runs the tests tagged :program against a build under ASan and UBSan.
if program = System.get_env("LOADNORM_PROGRAM") do
  Application.put_env(:loadnorm, :program, Path.expand(program))
end

if reason = Loadnorm.Test.Samples.why_skip_shared(),
  do: IO.puts("Skipping some tests: #{reason}.")

# Most of the time goes to waiting for consumer groups.
ExUnit.start(assert_receive_timeout: 10_000, max_cases: 8)

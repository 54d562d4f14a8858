# `make sanitize` runs the tests tagged :program against a build under ASan and UBSan.
if program = System.get_env("LOADNORM_PROGRAM") do
  Application.put_env(:loadnorm, :program, Path.expand(program))
end

shared? = File.dir?(Loadnorm.Test.Samples.shared("."))
unless shared?, do: IO.puts("Skipping the tests on outside data, since ../shared/data is absent.")

ExUnit.start(exclude: if(shared?, do: [], else: [:shared]), assert_receive_timeout: 10_000)

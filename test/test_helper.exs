# `make sanitize` runs the tests tagged :program against a build under ASan and UBSan.
# `make race` does so under ThreadSanitizer, but for those tagged `program: :kafka`.
if program = System.get_env("LOADNORM_PROGRAM") do
  Application.put_env(:loadnorm, :program, Path.expand(program))
end

if reason = Loadnorm.Test.Samples.why_skip_shared(),
  do: IO.puts("Skipping some tests: #{reason}.")

# Tests run while others are still compiled, and the compiler fails if the VM's name changes then,
# as it would when the first Loadnorm.Node starts distribution.
unless Node.alive?() do
  options = %{name_domain: :shortnames, dist_listen: false}
  {:ok, _} = :net_kernel.start(Loadnorm.Test.Program.unique_node(), options)
end

# The idle schedulers of the VMs that tests start would spin, and take the cores from the others.
no_spinning = "+sbwt none +sbwtdcpu none +sbwtdio none"
System.put_env("ERL_FLAGS", "#{System.get_env("ERL_FLAGS")} #{no_spinning}")

# Most of the time goes to waiting for consumer groups: the mock takes three seconds to form each.
# A module's tests run in turn, so the slowest module sets the time of the whole.
ExUnit.start(assert_receive_timeout: 10_000, max_cases: 16)

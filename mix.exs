defmodule Mix.Tasks.Compile.Loadnorm do
  @moduledoc false
  # Builds the NIF and the program with make, for the VM that is running.

  use Mix.Task.Compiler

  @impl true
  def run(_arguments) do
    make =
      System.find_executable("make") || Mix.raise("Loadnorm needs make (Debian package make)")

    arguments = ["--silent", "--jobs=#{System.schedulers_online()}", "all"]
    # An outer make, as in `make test`, must not pass its flags and job server down to this one.
    env = [{"ERL_ROOT", to_string(:code.root_dir())}, {"MAKEFLAGS", nil}, {"MAKELEVEL", nil}]

    case System.cmd(make, arguments, env: env, stderr_to_stdout: true) do
      {"", 0} ->
        {:noop, []}

      {output, 0} ->
        Mix.shell().info(String.trim_trailing(output))
        # Where priv is copied and not linked, the copy was made before the binaries were.
        Mix.Project.build_structure()
        {:ok, []}

      {output, _status} ->
        Mix.raise("Could not build Loadnorm's C code:\n\n" <> output)
    end
  end
end

defmodule Loadnorm.MixProject do
  use Mix.Project

  [_, version] = Regex.run(~r/"(.+)"/, File.read!(Path.join(__DIR__, "c_src/base/version.h")))
  @version version

  def project do
    [
      app: :loadnorm,
      version: @version,
      elixir: "~> 1.14",
      description: "Raw JSON messages to validated, typed structs, in C.",
      compilers: [:loadnorm] ++ Mix.compilers(),
      elixirc_paths: if(Mix.env() == :test, do: ["lib", "test/support"], else: ["lib"]),
      deps: []
    ]
  end

  def application do
    [mod: {Loadnorm.Application, []}, extra_applications: [:logger]]
  end
end

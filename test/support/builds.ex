defmodule Loadnorm.Test.Builds do
  @moduledoc false
  # A copy of the project, to build as its users do.

  import ExUnit.Assertions

  alias Loadnorm.Test.Program

  @doc "Copies only what a Hex package would have."
  def copy_package(%{tmp_dir: folder}) do
    copy = Path.join(folder, "loadnorm")
    for part <- ~w(priv config), do: File.mkdir_p!(Path.join(copy, part))

    for part <- Mix.Project.config()[:package][:files],
        do: File.cp_r!(part, Path.join(copy, part))

    %{copy: copy}
  end

  def succeed(line, folder) do
    result =
      Program.shell("unset MIX_ENV MAKEFLAGS MAKELEVEL; export CFLAGS=-O0; #{line}", folder)

    assert result.status == 0, result.out <> result.err
    result
  end

  def commit(copy) do
    git = "git -c user.name=test -c user.email=test@example.org"
    succeed("git init -q && git add . && #{git} commit -qm Copy", copy)
  end
end

"""The CPU time that `optimal_history` takes on the library's own envs, with default settings."""

import time

import gymnasium as gym

from committed_gym import Model, analysis, model_of


def made(name, **arguments):
    return model_of(gym.make(f"committed_gym/{name}-v0", **arguments))


def main():
    maze = ["." * 30] * 29 + ["." * 29 + "G"]
    models = {
        "Tiger": made("Tiger"),
        "TMaze, length 10,000": made("TMaze", length=10_000),
        "30 × 30 maze, known start": Model.from_maze(["S" + maze[0][1:], *maze[1:]]),
        "30 × 30 maze, unknown start": Model.from_maze(maze),
        "FourByThree": made("FourByThree"),
    }
    print("| env | hidden states | value | gap | certified | seconds |\n" + "|---" * 6 + "|")
    for name, model in models.items():
        analysis.optimal_history(model, seconds=2)  # compiles, or loads the compiled code
        began = time.process_time()
        found = analysis.optimal_history(model)
        seconds, gap = time.process_time() - began, found.upper_bound - found.value
        row = name, f"{model.n_states:,}", f"{found.value:.6g}", f"{gap:.1g}"
        print("|", " | ".join([*row, "yes" if found.certified else "no", f"{seconds:.3f}"]), "|")


if __name__ == "__main__":
    main()

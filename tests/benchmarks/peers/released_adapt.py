"""Log densities under the first release's gp, fitted and then adapted. Run it with that release's Python."""

import pickle
import sys
import warnings
from pathlib import Path

import neuroharm
from neuroharm.study import Study


def as_study(table, regions):
    return Study.build(table[regions].to_numpy(), regions, table.drop(columns=regions))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path, answers = Path(sys.argv[1]), []
    for training, regions, splits in pickle.loads(path.read_bytes()):
        model = neuroharm.create("gp").fit(as_study(training, regions))
        answers.append(
            [
                model.adapt(as_study(given, regions)).log_density(as_study(held_out, regions)).to_numpy()
                for given, held_out in splits
            ]
        )
    path.write_bytes(pickle.dumps(answers))

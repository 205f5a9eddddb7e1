"""What every model shares: metrics, intervals, the prediction table, and train and predict.

A plugin of kind "model" gets ``qgt train MODEL DATA`` and ``qgt predict RUN DATA`` with no code of
its own. A pack that wants commands with its own options builds them from the same parts:

    @pack.command()
    @train_options(validation=0.1, test=0.1)  # DATA, --out, --split, --ensemble, reading, --json
    @seed_option
    def train(job: TrainJob, seed: int) -> None:
        def fit(dataset: Dataset, split: Split, seed: int) -> Trained: ...

        run = train_run(job, "pack", fit, seed=seed)
        report(job.as_json, run.result, f"{run.scores}\\nWrote the model to {run.out}.")

    @pack.command()
    @predict_options  # RUN, DATA, --out, --coverage, --embeddings, reading, --json
    def predict(job: PredictJob) -> None:
        predict_run(job, "pack", PackModel.load)

:class:`Trained` says what ``fit`` and ``load`` return. :func:`train_run` claims the run folder,
reads and splits the data, scores each part, calibrates intervals and stores the reading options.
:func:`predict_run` reads new data under those options, and prints or writes the predictions.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

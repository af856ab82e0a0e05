"""Make the simulated example files. Run it in this folder."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(2027)

celsius = np.repeat([150, 170, 190, 220], 20)
life = np.exp(-13.3 + 9700 / (celsius + 273.15)) * rng.weibull(2.5, 80)
test = {"celsius": celsius, "hours": np.minimum(life, 8000).round(), "failed": 1 * (life < 8000)}
pd.DataFrame(test).to_csv("insulation.csv", index=False)

is_treated = np.arange(400) % 2 == 1
relapse = np.where(rng.random(400) < np.where(is_treated, 0.5, 0.35), np.inf, 1.8 * rng.weibull(1.4, 400))
ends = np.array([relapse, rng.exponential(30, 400), rng.uniform(5, 9, 400)])
trial = {"arm": np.where(is_treated, "new", "control"), "years": ends.min(axis=0).round(3)}
pd.DataFrame(trial | {"end": np.array(["relapse", "death", "well"])[ends.argmin(axis=0)]}).to_csv(
    "trial.csv", index=False
)

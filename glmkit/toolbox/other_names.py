"""What R, statsmodels and scikit-learn call things, so that an error can give glmkit's name."""

import re
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from glmkit.errors import InputTypeError, OtherNameError

Function = TypeVar("Function", bound=Callable[..., Any])


def _by_name(spellings: dict[str, str]) -> dict[str, str]:
    return {name: ours for ours, names in spellings.items() for name in names.split()}


# Each of ours, with the names that it has elsewhere.
_OF_A_FIT = _by_name(
    {
        "fit.coefficients": "params coef coefs coef_ fe_params fixef",
        'fit.coefficients["(Intercept)"]': "intercept intercept_",
        "fit.std_errors": "bse se stderr",
        "fit.p_values": "pvalues pvalue pvals",
        "fit.coef_table()": "tvalues summary2",
        "fit.confint()": "conf_int",
        "fit.vcov": "cov_params",
        "fit.r_squared": "rsquared r2",
        "fit.adj_r_squared": "rsquared_adj",
        "fit.f_statistic": "fvalue",
        "fit.loglik": "llf logLik",
        "fit.aic": "AIC",
        "fit.bic": "BIC bic_llf",
        "fit.deviance": "ssr",
        "fit.dispersion": "scale mse_resid",
        "fit.df_residual": "df_resid",
        "fit.df_null - fit.df_residual": "df_model",
        "fit.fitted_values": "fittedvalues fitted mu",
        'fit.resid("response")': "resid_response",
        'fit.resid("pearson")': "resid_pearson",
        'fit.resid("deviance")': "resid_deviance resid_dev",
        'fit.resid("working")': "resid_working",
        'fit.predict(new, "response", interval="confidence")': "get_prediction",
        'fit.predict(new, type=...), with "prob" or a glm\'s "response"': "predict_proba",
        "fit.random_effects": "ranef",
        "fit.variance_components": "cov_re VarCorr",
        "fit.classes": "classes_",
        "fit.thresholds": "zeta",
        "fit.confusion()": "pred_table",
        "fit.model_matrix()": "exog",
        "fit.robust()": "get_robustcov_results",
        **{f'fit.robust("HC{n}").std_errors': f"HC{n}_se" for n in range(4)},
        "fit.influence()": "get_influence get_hat_matrix_diag hatvalues cooks_distance",
        "fit.margins()": "get_margeff",
        'fit.hypothesis("a = b")': "t_test f_test wald_test",
        'fit.emmeans("g", contrast="pairwise")': "t_test_pairwise",
        'fit.test("outlier")': "outlier_test",
        "gk.anova(small, large)": "compare_f_test compare_lr_test",
        "gk.anova(fit)": "anova wald_test_terms",
        "gk.lasso(formula, data) or gk.ridge(formula, data)": "fit_regularized",
    }
)
_OF_THE_PACKAGE = _by_name(
    {
        "gk.lm(formula, data)": "ols OLS LinearRegression",
        "gk.lm(formula, data, weights=)": "wls WLS",
        "gk.glm(formula, data, family)": "GLM",
        'gk.glm(formula, data, "binomial")': "logit Logit LogisticRegression",
        'gk.glm(formula, data, "binomial", link="probit")': "probit Probit",
        'gk.glm(formula, data, "poisson")': "poisson Poisson",
        "gk.glm_nb(formula, data)": "negativebinomial NegativeBinomial",
        "gk.zeroinfl(formula, data)": "ZeroInflatedPoisson",
        'gk.zeroinfl(formula, data, "negbin")': "ZeroInflatedNegativeBinomialP",
        "gk.hurdle(formula, data)": "HurdleCountModel",
        "gk.lmer(formula, data)": "mixedlm MixedLM lme",
        'fit.test("random-effects")': "ranova",
        "fit.random_effects": "ranef",
        "fit.variance_components": "VarCorr",
        'gk.feglm(formula, data, "poisson")': "fepois",
        'gk.feols("y ~ x | effects", data)': "felm plm PanelOLS AbsorbingLS",
        'gk.feols("y ~ x | endogenous ~ instruments", data)': "ivreg IV2SLS",
        'fit.plot_coefficients(keep="period")': "iplot",
        "gk.lasso(formula, data)": "glmnet cv_glmnet Lasso LassoCV ElasticNet ElasticNetCV",
        "gk.gam(formula, data)": "bam GLMGam LinearGAM",
        "gk.multinom(formula, data)": "mnlogit MNLogit",
        "gk.polr(formula, data)": "clm OrderedModel",
        "gk.anova(gk.lm(formula, data))": "aov",
        "gk.anova(fit)": "anova_lm",
        "gk.anova(fit, type=2)": "Anova",
        'fit.emmeans("g", contrast="pairwise")': "TukeyHSD pairwise_tukeyhsd",
        "gk.compare(fit, other)": "summary_col etable",
        "fit.summary()": "summary",
        "fit.predict(new)": "predict",
        "fit.coefficients": "coef fixef",
        "fit.confint()": "confint",
        "fit.vif()": "vif variance_inflation_factor",
        "from glmkit.sklearn import FormulaRegressor": "sklearn FormulaRegressor",
        "from glmkit.sklearn import FormulaClassifier": "FormulaClassifier",
    }
)


class OtherNames:
    """Answers another library's name for a fit's attribute with an error that gives glmkit's."""

    # Hidden from type checkers, which would otherwise take any misspelt attribute for a real one.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if (name != "fit" and name not in _OF_A_FIT) or hasattr(type(self), name):
                # A property's own AttributeError ends here too, and is raised again as it was.
                return object.__getattribute__(self, name)
            raise OtherNameError(_advice(self, name))


def _advice(fit: Any, name: str) -> str:
    model = fit._call.function.__name__
    if name == "fit":
        return f"There is no fit(): {model}(formula, data) has fitted the model already."
    ours = _OF_A_FIT[name]
    attribute = re.match(r"fit\.(\w+)", ours)
    if attribute and attribute[1] not in dir(fit):
        return f"glmkit's name for {name} is {attribute[1]}, which a fit of {model} lacks."
    return f"A fit has no {name}. Write {ours}."


def with_other_names(look_up: Callable[[str], Any]) -> Callable[[str], Any]:
    """The package's `__getattr__`, with the same kind of error."""

    def __getattr__(name: str) -> Any:
        if name in _OF_THE_PACKAGE:
            raise OtherNameError(f"glmkit has no {name}. Write {_OF_THE_PACKAGE[name]}.")
        return look_up(name)

    return __getattr__


def with_other_options(spellings: dict[str, str]) -> Callable[[Function], Function]:
    """A decorator that answers other libraries' keywords. Each piece of advice lists its own."""
    advice = _by_name(spellings)

    def decorate(function: Function) -> Function:
        @wraps(function)
        def checked(*args: Any, **options: Any) -> Any:
            for name in filter(advice.__contains__, options):
                raise InputTypeError(f"{function.__name__} has no option {name!r}. {advice[name]}")
            return function(*args, **options)

        return cast(Function, checked)

    return decorate

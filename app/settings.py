"""Settings, each read from an environment variable that starts with SKEWFIT_."""

from functools import cached_property
from ipaddress import ip_network

from pydantic import Field, IPvAnyNetwork, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from app import machine
from models.core.specification import Limits

GIB = 2**30
PATH_PREFIX = r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SKEWFIT_", env_ignore_empty=True)

    database_url: SecretStr = SecretStr("sqlite:///skewfit.db")
    workers: int = Field(default=min(machine.cores(), 8), ge=0, le=256)
    delegates: int = Field(default=min(2 * machine.cores(), 8), ge=1, le=256)
    bootstrap_key: SecretStr | None = Field(default=None, min_length=16)
    log_level: str = Field(default="INFO", pattern="^(DEBUG|INFO|WARNING|ERROR)$")
    takeover_seconds: float = Field(default=30, ge=1)
    root_path: str = Field(default="", pattern=f"^{PATH_PREFIX}$")
    trusted_proxies: list[IPvAnyNetwork] = [ip_network("127.0.0.0/8"), ip_network("::1")]

    max_upload_bytes: int = Field(default=4 * GIB, gt=0)
    max_json_bytes: int = Field(default=128 * 2**20, gt=0)
    max_rows: int = Field(default=50_000_000, gt=0)
    max_columns: int = Field(default=2_000, gt=0)
    max_cells: int = Field(default=500_000_000, gt=0)
    max_coefficients: int = Field(default=Limits().max_coefficients, gt=0)
    max_design_cells: int = Field(default=Limits().max_design_cells, gt=0)
    max_replicates: int = Field(default=100_000, gt=0)
    max_simulated_rows: int = Field(default=10**10, gt=0)
    max_queued_jobs: int = Field(default=5_000, gt=0)
    max_job_seconds: float = Field(default=3_600, gt=0)
    max_job_bytes: int = Field(default=machine.memory() * 3 // 4, gt=0)

    @cached_property
    def limits(self) -> Limits:
        return Limits(max_coefficients=self.max_coefficients, max_design_cells=self.max_design_cells)

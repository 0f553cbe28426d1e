"""The S3-compatible store. boto3 finds its address and keys in the usual AWS_* variables."""

import os
from functools import cache
from typing import Any

import boto3
from botocore.exceptions import ClientError

BUCKET = os.environ.get("BUCKET", "tasks-api")

# A safety net that needs no scheduler at all.
RULES: list[dict[str, Any]] = [
    {"ID": "expire-tmp", "Status": "Enabled", "Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 1}},
    {
        "ID": "abort-unfinished-uploads",
        "Status": "Enabled",
        "Filter": {"Prefix": ""},
        "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
    },
]


@cache
def s3() -> Any:
    return boto3.client("s3")


def upload_key(id: object) -> str:
    return f"uploads/{id}"


def create_bucket() -> None:
    try:
        s3().create_bucket(Bucket=BUCKET)
    except ClientError as error:
        if error.response["Error"]["Code"] not in ("BucketAlreadyOwnedByYou", "BucketAlreadyExists"):
            raise


def set_lifecycle_rules(rules: list[dict[str, Any]] = RULES) -> dict[str, str]:
    """Set the rules, keeping any others that the bucket has. Answers those that did not take, with the reason.

    Stores differ: some refuse a rule, and some accept it and then drop it or a part of it. So the rules are
    added one at a time, and only what reads back counts.
    """
    reasons = {}
    for rule in rules:
        present = _read_rules()
        if not _holds(rule, present):
            others = [each for each in present if each.get("ID") != rule["ID"]]
            try:
                s3().put_bucket_lifecycle_configuration(
                    Bucket=BUCKET, LifecycleConfiguration={"Rules": [*others, rule]}
                )
            except ClientError as error:
                reasons[rule["ID"]] = f"the store answered {error.response['Error']['Code']}"
    present = _read_rules()
    return {
        rule["ID"]: reasons.get(rule["ID"], "the store accepted it, but it does not read back")
        for rule in rules
        if not _holds(rule, present)
    }


def _read_rules() -> list[dict[str, Any]]:
    try:
        return list(s3().get_bucket_lifecycle_configuration(Bucket=BUCKET).get("Rules", []))
    except ClientError as error:
        if error.response["Error"]["Code"] not in ("NoSuchLifecycleConfiguration", "NotImplemented"):
            raise
        return []


def _holds(rule: dict[str, Any], present: list[dict[str, Any]]) -> bool:
    def effect(each: dict[str, Any]) -> tuple[object, ...]:
        prefix = each.get("Filter", {}).get("Prefix") or each.get("Prefix") or ""
        return prefix, *(each.get(name) for name in rule if name not in ("ID", "Filter"))

    return effect(rule) in map(effect, present)

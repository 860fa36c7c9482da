apiVersion: v2
name: paddock
description: Contains AI agents while they read input that nobody trusts
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"

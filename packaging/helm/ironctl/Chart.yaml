apiVersion: v2
name: ironctl
description: gVisor sandboxes for coding agents, over MCP and HTTP
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

# Reviews a pull request, from a fork too, when a maintainer gives it the label `review`.
#
# `pull_request_target` has this repository's secrets, so no step may check out or run the pull request's code.
# Paddock fetches it as git objects, and checks it out only inside its sandbox, where the key never goes.
name: Review

on:
  pull_request_target:
    types: [labeled]

permissions: {}

env:
  NUMBER: ${{ github.event.pull_request.number }}

jobs:
  review:
    if: github.event.label.name == 'review'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    concurrency: review-${{ github.event.pull_request.number }}
    permissions:
      contents: read
    steps:
      # This is the base branch.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0

      - uses: actions/setup-node@v5
        with:
          node-version: 24

      - name: Install Paddock and the agent
        env:
          PADDOCK_URL: ${{ vars.PADDOCK_URL }}
          PADDOCK_COMMIT: ${{ vars.PADDOCK_COMMIT }}
        run: |
          cargo install --locked --git "$PADDOCK_URL" --rev "$PADDOCK_COMMIT" paddock
          npm install --global @openai/codex@0.177.4
          # Ubuntu keeps user namespaces from ordinary users, and the sandbox is made of them.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Review
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          HEAD: ${{ github.event.pull_request.head.sha }}
          BASE: ${{ github.event.pull_request.base.sha }}
        # By commit, so that a push after the label was given is not what gets reviewed.
        run: |
          git fetch --no-tags origin "$HEAD"
          paddock review --agent codex --ref "$HEAD" --base "$BASE" --base-instructions \
            --max-money 10 --timeout 20m --save review.md --save review.sarif

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: review
          path: |
            review.md
            review.sarif

  # A job of its own, so that the one with the agent in it can write nothing.
  comment:
    needs: review
    if: ${{ !cancelled() && needs.review.result != 'skipped' }}
    runs-on: ubuntu-24.04
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: review

      - name: Post the review
        env:
          GH_TOKEN: ${{ github.token }}
        run: head -c 60000 review.md | gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file -

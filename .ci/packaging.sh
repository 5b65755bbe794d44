# shellcheck shell=bash
# Checks dependencies, licences, the SAM template and the GitHub workflow. Requires tools.sh.

readonly PACKAGING_TOOLS=(actionlint=1.7.12 cargo-deny=0.19.0 cargo-machete=0.9.1)
# This cfn-lint runs the SAM transform. 1.58 does not, and passes a wrong runtime or Ref.
readonly CFN_LINT=(cfn-lint==1.47.1 aws-sam-translator==1.108.0)

check_packaging() {
  install_once "$TOOLS/packaging" "${PACKAGING_TOOLS[*]}" install_packaging_tools
  install_once "$TOOLS/cfn-lint" "${CFN_LINT[*]}" install_cfn_lint

  "$TOOLS/packaging/bin/cargo-machete"
  "$TOOLS/packaging/bin/cargo-deny" --locked check bans licenses sources
  "$TOOLS/packaging/bin/actionlint" .github/workflows/*.yml
  "$TOOLS/cfn-lint/bin/cfn-lint" template.yaml
}

install_packaging_tools() {
  micromamba create --yes --quiet --prefix "$TOOLS/packaging" --channel conda-forge "${PACKAGING_TOOLS[@]}"
}

install_cfn_lint() {
  python3 -m venv "$TOOLS/cfn-lint"
  "$TOOLS/cfn-lint/bin/pip" install --quiet --disable-pip-version-check --no-compile "${CFN_LINT[@]}"
}

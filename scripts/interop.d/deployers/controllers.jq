# What Flux's and Argo CD's controllers decide before they run Kustomize or Helm. See oracle.bash.

# The keys and values of the ConfigMap or Secret that the input refers to.
def data_in($cluster):
  . as $reference
  | first($cluster[] | select(.kind == $reference.kind and .metadata.name == $reference.name))
  | .data // .stringData;

def add_to_kustomization($spec): .patches += $spec.patches | .components += $spec.components;

# Flux changes the first item of that name. A tag and a digest are replaced together.
def merge_image($new):
  (map(.name) | index($new.name)) as $at
  | if $at == null then . + [$new]
    elif $new.newTag or $new.digest then .[$at] |= del(.newTag, .digest) + $new
    else .[$at] += $new
    end;

def flux_kustomization($written):
  .spec as $spec
  | $written
  | add_to_kustomization($spec)
  | .images = reduce ($spec.images // [])[] as $new (.images // []; merge_image($new));

def substitute($owner; $cluster):
  $owner.spec.postBuild as $post
  | if $post == null then . else
      ([($post.substituteFrom // [])[] | data_in($cluster)] + [$post.substitute] | add) as $variables
      | tojson
      | gsub("\\$\\{(?<name>\\w+)(:=(?<default>\\w+))?\\}"; $variables[.name] // .default // "")
      | fromjson
    end;

def release_name: [.spec.targetNamespace // empty, .metadata.name] | join("-");

# The type that Helm's `--set` gives a text.
def typed: if test("^(true|false|[1-9][0-9]*)$") then fromjson else . end;

# For a `targetPath`, Flux merges the inline values in and sets the path. At the end it merges them in again.
# The first merge shares each map that only the inline values have, so a change inside one is in both.
def set_target($path; $value):
  . as {$result, $inline}
  | def is_map($keys): getpath($keys) | type == "object";
    any(range(1; $path | length) | $path[:.]; . as $keys | ($inline | is_map($keys)) and ($result | is_map($keys) | not))
      as $shared
  | {
      result: ($result * $inline | setpath($path; $value)),
      inline: (if $shared then $inline | setpath($path; $value) else $inline end)
    };

def release_values($cluster):
  reduce .spec.valuesFrom[] as $from ({result: {}, inline: (.spec.values // {})};
    ($from | data_in($cluster)[$from.valuesKey // "values.yaml"]) as $text
    | if $from.targetPath then set_target($from.targetPath | split("."); $text | typed)
      else .result *= ($text | fromjson)
      end)
  | .result * .inline;

# Flux's manual says that a `targetPath` always beats the inline values. Where that gives other values than its
# code, stowage is meant to need the images of both.
def documented_values($cluster):
  (.spec.values // {}) as $inline
  | reduce (.spec.valuesFrom[] | select(.targetPath)) as $from (release_values($cluster);
      ($from.targetPath | split(".")) as $path
      | if ($inline | getpath($path)) == null then .
        else setpath($path; $from | data_in($cluster)[$from.valuesKey] | typed)
        end);

def helm_arguments:
  (.spec.source // .spec.sources[0]).helm as $helm
  | ($helm.releaseName // .metadata.name), ".",
    ($helm.valueFiles[] | "--values", sub("^\\$values"; "..")), "--values", "inline.yaml",
    ($helm.parameters[] | (if .forceString then "--set-string" else "--set" end), "\(.name)=\(.value)");

def application_template: {apiVersion, kind: "Application"} + .spec.template;

def generated($go; $folders):
  if .list then .list.elements[]
  elif .git then
    (.git.directories[0].path | sub("\\*"; "[^/]+")) as $pattern
    | $folders[]
    | select(test("^\($pattern)$"))
    | (split("/") | last) as $name
    | if $go then {path: {path: ., basename: $name}} else {path: ., "path.basename": $name} end
  else (.matrix.generators[0] | generated($go; $folders)) + (.matrix.generators[1] | generated($go; $folders))
  end;

def parameters($folders): .spec.goTemplate as $go | .spec.generators[] | generated($go; $folders);

def fill_plain_template:
  .all[] as $parameters | .template | gsub("\\{\\{ *(?<name>[\\w.]+) *\\}\\}"; $parameters[.name]) | fromjson;

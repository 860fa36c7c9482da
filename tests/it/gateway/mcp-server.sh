# An MCP server with the tools in ./tools.json. It adds each call to ./calls, and one that says "slowly" waits for ./go.
# One that says "densely" gets a result with very many values.
while read -r line; do
  id=$(printf '%s\n' "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\),.*/\1/p')
  [ -n "$id" ] || continue
  case $line in
  *'"method":"initialize"'*)
    answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"host","version":"1"}}'
    ;;
  *'"method":"tools/list"'*) answer="\"result\":{\"tools\":$(cat tools.json)}" ;;
  *'"method":"tools/call"'*)
    printf '%s\n' "$line" >>calls
    case $line in *slowly*) while [ -e tools.json ] && [ ! -e go ]; do sleep 0.05; done ;; esac
    answer='"result":{"content":[{"type":"text","text":"done"}]}'
    case $line in *densely*) answer="\"result\":{\"content\":[],\"structuredContent\":{\"list\":[$(yes 0, | head -n 400000 | tr -d '\n')0]}}" ;; esac
    ;;
  *) answer='"error":{"code":-32601,"message":"no such method"}' ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$answer"
done

"""Random expressions. Most have operands of a fitting sort, so that they get past the first type check."""

import re

# In a form, `<sort>` stands for any expression of that sort.
LEAVES = {
    "string": ['""', '"a"', '"b"', '"a,b"', '"Hello World"', '"1"', '"2.5"', '"true"', '"é-ß"', '" x\\n"', '"10"'],
    "number": ["0", "1", "2", "3", "1", "2", "-1", "1.5", "0.1", "10", "1000000"],
    "bool": ["true", "false"],
    "sequence": ["[]", '["a", "b"]', "[1, 2, 3]", 'tolist(["b", "a", "b"])', 'toset(["b", "a"])', '["a", 1, true]'],
    "mapping": ["{}", '{ a = "x" }', "{ a = 1, b = 2 }", 'tomap({ a = "x", b = "y" })', '{ b = ["x"], c = true }'],
}
UNKNOWNS = {
    "string": ["local.string", '"a-${local.string}"'],
    "number": ["local.number", "length(local.list)"],
    "bool": ["local.bool"],
    "sequence": ["local.list", "local.set", "local.tuple"],
    "mapping": ["local.map", "local.object"],
}
NULLS = {
    "string": "tostring(null)",
    "number": "tonumber(null)",
    "bool": "tobool(null)",
    "sequence": '(true ? null : tolist(["a"]))',
    "mapping": '(true ? null : tomap({ a = "a" }))',
}
FORMS = {
    "string": """
        "x-${<string>}" ; "${<number>}${<string>}" ; "${<any>}." ; "%{ if <bool> }y%{ else }${<string>}%{ endif }"
        "%{ for v in <sequence> }${v},%{ endfor }" ; tostring(<any>) ; upper(<string>) ; lower(<string>)
        title(<string>) ; trimspace(<string>) ; chomp(<string>) ; strrev(<string>) ; trim(<string>, <string>)
        trimprefix(<string>, <string>) ; trimsuffix(<string>, <string>) ; substr(<string>, <number>, <number>)
        replace(<string>, <string>, <string>) ; replace(<string>, "/[a-z]*/", "($0)") ; join(<string>, <sequence>)
        format("%s-%d", <string>, <number>) ; format("a:%v", <any>) ; format("%5.2f|%q", <number>, <string>)
        jsonencode(<any>) ; yamlencode(<any>) ; md5(<string>) ; base64encode(<string>) ; urlencode(<string>)
        regex("[a-z]+", <string>) ; indent(2, <string>) ; cidrsubnet("10.0.0.0/8", 4, abs(<number>))
        basename(<string>) ; cidrhost("10.0.0.0/8", <number>) ; coalesce(<string>, <string>)
        templatestring("$${a}!", { a = <string> })""",
    "number": """
        (<number> + <number>) ; (<number> - <number>) ; (<number> * <number>) ; (<number> / 3) ; (<number> % 2)
        (-<number>) ; length(<sequence>) ; length(<mapping>) ; length(<string>) ; tonumber(<any>) ; abs(<number>)
        ceil(<number>) ; floor(<number>) ; max(<number>, <number>) ; min(<sequence>...) ; sum(<sequence>)
        signum(<number>) ; pow(<number>, 2) ; parseint(<string>, 16) ; index(<sequence>, <scalar>)""",
    "bool": """
        (<any> == <any>) ; (<sequence> == <sequence>) ; (<string> != <string>) ; (<any> == null) ; (!<bool>)
        (<number> < <number>) ; (<number> >= <number>) ; (<bool> && <bool>) ; (<bool> || <bool>) ; can(<any>)
        tobool(<any>) ; contains(<sequence>, <scalar>) ; alltrue([<bool>, <bool>]) ; anytrue([<bool>, <bool>])
        startswith(<string>, <string>) ; endswith(<string>, <string>) ; strcontains(<string>, <string>)
        issensitive(<any>)""",
    "sequence": """
        [<any>] ; [<scalar>, <scalar>] ; [<string>, <string>] ; [<mapping>, <mapping>] ; [<sequence>, <sequence>]
        tolist(<sequence>) ; toset(<sequence>) ; [for v in <sequence> : v] ; [for k, v in <mapping> : [k, v]]
        [for k, v in <sequence> : k if <bool>] ; <any>[*] ; [<mapping>, <mapping>][*].a ; <sequence>[*].a
        concat(<sequence>, <sequence>) ; flatten([<sequence>, <any>]) ; flatten(<sequence>) ; distinct(<sequence>)
        compact(<sequence>) ; reverse(<sequence>) ; sort(<sequence>) ; slice(<sequence>, 0, <number>)
        chunklist(<sequence>, <number>) ; keys(<mapping>) ; values(<mapping>) ; split(<string>, <string>)
        range(<number>) ; coalescelist(<sequence>, <sequence>) ; setunion(<sequence>, <sequence>)
        setintersection(<sequence>, <sequence>) ; setsubtract(<sequence>, <sequence>) ; regexall("[a-z]", <string>)
        setproduct(<sequence>, <sequence>) ; formatlist("%v-%v", <sequence>, <any>)
        matchkeys(<sequence>, ["a", "b"], <sequence>)""",
    "mapping": """
        { a = <any> } ; { a = <scalar>, b = <scalar> } ; { (<string>) = <any> } ; { a = <mapping>, b = <mapping> }
        tomap(<mapping>) ; { for k, v in <mapping> : k => v if <bool> } ; { for v in <sequence> : v => v... }
        { for k, v in <sequence> : k => <any> } ; merge(<mapping>, <mapping>) ; merge([<mapping>, <any>]...)
        zipmap(["a", "b"], <sequence>) ; zipmap(<sequence>, <sequence>) ; transpose({ a = <sequence> })""",
}
FORMS_OF_ANY_SORT = """
    (<bool> ? <same> : <same>) ; (<bool> ? <same> : <same>) ; (<bool> ? <same> : <any>) ; try(<same>, <same>)
    coalesce(<same>, <same>) ; lookup(<mapping>, <string>, <same>) ; lookup(<mapping>, "a") ; <mapping>.a
    <mapping>[<string>] ; <sequence>[<number>] ; element(<sequence>, <number>) ; one(<sequence>)
    nonsensitive(<same>) ; jsondecode(jsonencode(<same>))"""


def _split(forms):
    return re.split(r" ; |\n +", forms.strip())


def expression(random, depth, sort="any"):
    if sort == "scalar":
        sort = random.choice(["string", "number", "bool"])
    if sort == "any" or random.random() < 0.04:
        sort = random.choice(list(LEAVES))
    if random.random() < 0.07:
        return f"sensitive({expression(random, depth, sort)})"
    if depth == 0:
        unusual = [*UNKNOWNS[sort], *UNKNOWNS[sort], "local.any", "(null)", "{}.missing", NULLS[sort]]
        leaf = random.choice(unusual if random.random() < 0.2 else LEAVES[sort])
        return f"({leaf})" if leaf[0] in "-0123456789" else leaf

    def part(match):
        return expression(random, random.randrange(depth), sort if match[1] == "same" else match[1])

    return re.sub(r"<(\w+)>", part, random.choice(_split(FORMS[sort] if random.random() < 0.75 else FORMS_OF_ANY_SORT)))

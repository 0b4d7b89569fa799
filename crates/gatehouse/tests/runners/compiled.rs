//! cargo, nextest, Go, Maven, Gradle, CTest and `dotnet test`.

use crate::{Scenario, assert_round_refused, start_project};

const CARGO_SCENARIO: Scenario = Scenario {
    files: &[
        ("Cargo.toml", "[workspace]\nmembers = ['a', 'b']\nresolver = '2'\n"),
        ("a/Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n[lib]\ntest = false\ndoctest = false\n"),
        ("a/src/lib.rs", "pub fn answer() -> u8 { 41 }\n"),
        ("a/tests/it.rs", "#[test] fn stable() {}\n#[test] fn computes() { assert_eq!(a::answer(), 42) }\n"),
        ("b/Cargo.toml", "[package]\nname = 'b'\nedition = '2021'\n"),
        ("b/tests/it.rs", "#[test] fn other() {}\n"),
    ],
    prepare_script: "cargo generate-lockfile --offline",
    source_path: "a/src/lib.rs",
    test_path: "a/tests/it.rs",
    stable_case: "a/tests/it.rs::stable",
    expected_config: "cargo test --workspace",
};
const GO_TESTS: &str = "package shop\nimport \"testing\"\nfunc Test_stable(t *testing.T) {}\n\
    func Test_computes(t *testing.T) { if answer() != 42 { t.Fail() } }\n";
const JAVA_SOURCE: (&str, &str) =
    ("src/main/java/shop/Shop.java", "package shop;\nclass Shop { static int answer() { return 41; } }\n");
const JAVA_TESTS: (&str, &str) = (
    "src/test/java/shop/ShopTest.java",
    "package shop;\npublic class ShopTest {\n@org.junit.Test public void stable() {}\n\
     @org.junit.Test public void computes() { org.junit.Assert.assertEquals(42, Shop.answer()); }\n}\n",
);
const OTHER_JAVA_TESTS: (&str, &str) = (
    "src/test/java/shop/OtherTest.java",
    "package shop;\npublic class OtherTest { @org.junit.Test public void other() {} }\n",
);

#[test]
fn reads_cargo() {
    CARGO_SCENARIO.assert_loop_outcomes();
}

#[test]
fn reads_nextest() {
    let prepare_script = "cargo generate-lockfile --offline; mkdir .config; touch .config/nextest.toml";
    Scenario {
        prepare_script,
        stable_case: "a::it::stable",
        expected_config: "cargo nextest run",
        ..CARGO_SCENARIO
    }
    .assert_loop_outcomes();
}

#[test]
fn distinguishes_cargo_tests_by_package() {
    let sandbox = start_project(CARGO_SCENARIO.files, CARGO_SCENARIO.prepare_script);
    assert_round_refused(
        &sandbox,
        "echo '#[test] fn other() {}' >>a/tests/it.rs; : >b/tests/it.rs",
        &["`b/tests/it.rs::other` is gone", "moved to `a/tests/it.rs::other`"],
    );
}

/// The root has only `go.work`, and `shop/nested` is a module inside another.
#[test]
fn reads_go_workspace_with_nested_modules() {
    let scenario = Scenario {
        files: &[
            ("go.work", "go 1.21\nuse (\n\t./shop\n\t./shop/nested\n)\n"),
            ("shop/go.mod", "module example.com/shop\ngo 1.21\n"),
            ("shop/shop_test.go", "package shop\nimport \"testing\"\nfunc TestOuter(t *testing.T) {}\n"),
            ("shop/nested/go.mod", "module example.com/nested\ngo 1.21\n"),
            ("shop/nested/shop.go", "package shop\nfunc answer() int { return 41 }\n"),
            ("shop/nested/shop_test.go", GO_TESTS),
        ],
        prepare_script: "",
        source_path: "shop/nested/shop.go",
        test_path: "shop/nested/shop_test.go",
        stable_case: "example.com/nested::Test_stable",
        expected_config: "cd shop/nested && go test -json",
    };
    scenario.assert_loop_outcomes();
}

/// Uses the plug-ins in Debian's Maven repository, offline. It lacks the default version of `plexus-utils`.
#[test]
fn reads_maven() {
    let prepare_script = r#"repository=/usr/share/maven-repo
        mkdir .mvn; echo "--offline -Dmaven.repo.local=$repository" | tr ' ' '\n' >.mvn/maven.config
        for name in clean resources compiler surefire; do
            version=$(ls "$repository/org/apache/maven/plugins/maven-$name-plugin" | grep -E '^[0-9.]+$' | sort -V | tail -n 1)
            plugins+="<plugin><artifactId>maven-$name-plugin</artifactId><version>$version</version>
                <dependencies><dependency><groupId>org.codehaus.plexus</groupId><artifactId>plexus-utils</artifactId>
                <version>2.x</version></dependency></dependencies></plugin>"
        done
        echo "<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>shop</artifactId>
            <version>1</version><properties><maven.compiler.release>11</maven.compiler.release></properties>
            <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
            </dependency></dependencies><build><plugins>$plugins</plugins></build></project>" >pom.xml"#;
    let scenario = Scenario {
        files: &[JAVA_SOURCE, JAVA_TESTS, OTHER_JAVA_TESTS],
        prepare_script,
        source_path: JAVA_SOURCE.0,
        test_path: JAVA_TESTS.0,
        stable_case: "shop.ShopTest::stable",
        expected_config: "surefire-reports",
    };
    scenario.assert_loop_outcomes();
}

#[test]
fn reads_gradle() {
    let build_script = "apply plugin: 'java'\n\
        dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }\n";
    let scenario = Scenario {
        files: &[("build.gradle", build_script), JAVA_SOURCE, JAVA_TESTS, OTHER_JAVA_TESTS],
        prepare_script: "echo .gradle >>.gitignore",
        source_path: JAVA_SOURCE.0,
        test_path: JAVA_TESTS.0,
        stable_case: "shop.ShopTest::stable",
        expected_config: "test-results",
    };
    scenario.assert_loop_outcomes();
}

const CTEST_SCENARIO: Scenario = Scenario {
    files: &[
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.21)\nproject(shop C)\nenable_testing()\nadd_subdirectory(tests)\n",
        ),
        ("shop.h", "static int answer(void) { return 41; }\n"),
        ("tests/main.c", "#include \"../shop.h\"\nint main(void) { return ACTUAL != 42; }\n"),
        (
            "tests/CMakeLists.txt",
            "add_executable(program main.c)\nadd_test(stable true)\nadd_test(computes program)\n\
             target_compile_options(program PRIVATE \"-DACTUAL=answer()\") # For the test computes.\n",
        ),
    ],
    prepare_script: "",
    source_path: "shop.h",
    test_path: "tests/CMakeLists.txt",
    stable_case: "stable::stable",
    expected_config: "ctest --test-dir",
};

#[test]
fn reads_ctest() {
    CTEST_SCENARIO.assert_loop_outcomes();
}

#[test]
fn treats_missing_ctest_executable_as_failure() {
    let sandbox = start_project(CTEST_SCENARIO.files, "");
    let script = "sed -i.old 's/stable true/stable absent-program/' tests/CMakeLists.txt";
    assert_round_refused(&sandbox, script, &["`stable::stable` now fails"]);
}

/// The test frameworks of .NET come only from NuGet, so this script replaces `dotnet`. It evaluates the
/// scenario's tests, and writes a report in the layout of the TRX logger under xUnit.
const MOCK_DOTNET: &str = r#"#!/bin/sh
[ "$1 $2 $4 $5 $6" = 'test Shop.sln --logger trx --results-directory' ] || exit 2
mkdir -p "$7/run/In"; echo '<coverage/>' >"$7/run/In/coverage.cobertura.xml"
for name in $(sed -n 's/.*void \([a-z]*\).*/\1/p' Shop.Tests/ShopTests.cs); do
    outcome=Passed
    if grep -q "$name.*answer()" Shop.Tests/ShopTests.cs && grep -q 41 Shop/Shop.cs; then outcome=Failed status=1; fi
    results="$results<UnitTestResult executionId='$$' testId='id-$name' testName='Shop.ShopTests.$name' outcome='$outcome'/>"
    tests="$tests<UnitTest name='Shop.ShopTests.$name' id='id-$name'><TestMethod className='Shop.ShopTests' name='$name'/></UnitTest>"
done
printf '\357\273\277<?xml version="1.0" encoding="utf-8"?>\r\n%s' "<TestRun xmlns='http://microsoft.com/schemas/VisualStudio/TeamTest/2010'>
<Results>$results</Results><TestDefinitions>$tests</TestDefinitions></TestRun>" >"$7/_host_$$.trx"
exit "${status:-0}"
"#;

#[test]
fn reads_dotnet_reports() {
    let tests = "public class ShopTests {\n[Fact] public void stable() {}\n\
        [Fact] public void computes() => Assert.Equal(42, Shop.answer());\n}\n";
    let scenario = Scenario {
        files: &[
            ("../bin/dotnet", MOCK_DOTNET),
            ("Shop.sln", "Project(\"{0}\") = \"Shop.Tests\", \"Shop.Tests\\Shop.Tests.csproj\", \"{1}\"\n"),
            ("Shop/Shop.cs", "public class Shop { public static int answer() => 41; }\n"),
            ("Shop.Tests/Shop.Tests.csproj", "<Project><PackageReference Include='xunit'/></Project>\n"),
            ("Shop.Tests/ShopTests.cs", tests),
        ],
        prepare_script: "chmod +x ../bin/dotnet",
        source_path: "Shop/Shop.cs",
        test_path: "Shop.Tests/ShopTests.cs",
        stable_case: "Shop.ShopTests::stable",
        expected_config: "dotnet test Shop.sln",
    };
    scenario.assert_loop_outcomes();
}
